package config

import (
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/yamledit"
)

const maintenanceKey = "maintenance"

// SetMaintenance returns the file with a Proxmox host on that list or off it, parsed and checked again; f is unchanged.
func (f *File) SetMaintenance(host string, listed bool) (*File, error) {
	hosts := f.Cluster.Proxmox.Maintenance
	switch {
	case slices.Contains(hosts, host) == listed:
		return f, nil
	case !proxmoxName.MatchString(host):
		return nil, hint.With(fmt.Errorf("%s is not a name in Proxmox", quote(host)), "kubectl pools get nodes shows the hosts")
	}
	wanted, settings := *f.Cluster, *f.Cluster.Proxmox
	wanted.Proxmox, settings.Maintenance = &settings, slices.DeleteFunc(slices.Clone(hosts), func(other string) bool { return other == host })
	refusal := hint.With(fmt.Errorf("%s: proxmox.maintenance cannot be changed without changing something else", f.Position("proxmox", maintenanceKey)),
		"edit that list by hand, then run the same command")
	rewrite := func(e *yamledit.Editor, _ []section) {
		section := yamledit.ValueOf(e.Document, "proxmox")
		if !e.Unset(section, maintenanceKey, "["+host+"]") {
			e.RemoveItem(section, maintenanceKey, func(item string) bool { return item == host })
		}
	}
	if listed {
		document, _ := parseDocument(f.Source) // the file has passed the checks
		list := yamledit.ValueOf(yamledit.ValueOf(document, "proxmox"), maintenanceKey)
		at := len(hosts)
		if list != nil && list.Style&yaml.FlowStyle != 0 {
			at = 0
		}
		settings.Maintenance = slices.Insert(settings.Maintenance, at, host)
		rewrite = func(e *yamledit.Editor, _ []section) {
			if section := yamledit.ValueOf(e.Document, "proxmox"); list == nil || yamledit.IsNull(list) {
				e.Set(section, maintenanceKey, "["+host+"]")
			} else {
				e.AddItem(section, maintenanceKey, host)
			}
		}
	}
	return f.edit(&wanted, refusal, rewrite)
}
