package omni

import (
	"slices"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/importer/convert"
)

var pulumiTypes = []string{"portainer:index/omniCluster:OmniCluster", "portainer:index:OmniCluster", "portainer:OmniCluster"}

// omniClusters returns the properties of each in a file: bare, of a Pulumi resource, or in a Pulumi program.
func omniClusters(f *convert.File) (found []convert.Value) {
	for _, doc := range f.Documents {
		if doc.Get("credentialId").Stated() || doc.Get("clusterConfig").Stated() || doc.Get("controlPlane", "machines").Stated() {
			found = append(found, doc)
		}
		resources := []convert.Value{doc}
		if doc.Get("resources").IsMapping() {
			for _, resource := range doc.Get("resources").Entries() {
				resources = append(resources, resource)
			}
		}
		for _, resource := range resources {
			if slices.Contains(pulumiTypes, resource.Get("type").Peek()) {
				resource.Get("type").Ignore()
				found = append(found, resource.Get("properties"))
			}
		}
	}
	return found
}

func convertPortainer(d *convert.Draft, f *convert.File, c convert.Value) error {
	c.DropKeys("it concerns Portainer, which takes no part here", "credentialId", "portainerUrl", "tunnelServerAddress", "omniClusterId", "endpointId")
	c.DropKeys("it is a state, not a setting", "available", "controlPlaneReady", "kubernetesApiReady", "phase", "ready",
		"machinesConnected", "machinesHealthy", "machinesRequested", "machinesTotal")
	c.DropKeys(omniService, "embeddedDiscoveryService", "workloadProxyEnabled")
	c.DropKeys(onOmni, "labels", "kind")
	c.Get("validateBeforeCreate").Drop("every run validates first")

	d.Set(c.Get("name").Text(), "name")
	setVersions(d, c.Get("talosVersion"), c.Get("kubernetesVersion"))
	interval := c.Get("backupInterval")
	if !c.Get("backupEnabled").Bool(true) {
		interval.Drop("backups are off")
		interval = convert.Value{}
	}
	setFeatures(d, c.Get("diskEncryption"), interval)

	if embedded := c.Get("clusterConfig"); embedded.IsMapping() || embedded.Text() != "" {
		c.DropKeys("clusterConfig describes the cluster instead", "clusterPatches", "controlPlane", "worker")
		inner, err := readClusterConfig(d, f, embedded)
		if err != nil {
			return err
		}
		return convertTemplate(d, []*convert.File{inner})
	}
	d.Set(readPatches(f, c.Get("clusterPatches"), clusterWeight).items(), "talos", "config_patches")
	requireEndpoint(d, convertMachines(d, f, c.Get("controlPlane"), "controlplane"))
	if worker := c.Get("worker"); worker.Exists() {
		convertMachines(d, f, worker, workerPool(worker.Get("name"))...)
	}
	return nil
}

func readClusterConfig(d *convert.Draft, f *convert.File, embedded convert.Value) (*convert.File, error) {
	if path := embedded.Get("fn::readFile"); path.Exists() {
		return f.Include(path.Text())
	}
	inner, err := d.Read(f.Name+"#clusterConfig", strings.NewReader(embedded.Text()))
	if err != nil {
		return nil, err
	}
	return inner, inner.Unreadable
}

// convertMachines makes a pool, and returns its size.
func convertMachines(d *convert.Draft, f *convert.File, set convert.Value, pool ...string) int {
	set.DropKeys(onOmni, "kind")
	var machines []machine
	for _, v := range set.Get("machines").Items() {
		v.DropKeys(onOmni, "kind")
		m := machine{Name: v.Get("name").Text(), Hostname: v.Get("hostname").Text(), InstallDisk: v.Get("installDisk").Text(), Nameservers: v.Get("nameservers").Texts()}
		for _, device := range v.Get("interfaces").Items() {
			l := convert.Link{Interface: device.Get("interface").Text(), DHCP: device.Get("dhcp").Bool(false), Addresses: device.Get("addresses").Texts()}
			for _, address := range l.Addresses {
				m.offerAddress(address)
			}
			for _, r := range device.Get("routes").Items() {
				l.Routes = append(l.Routes, convert.Route{Network: r.Get("network").Text(), Gateway: r.Get("gateway").Text()})
			}
			m.Interfaces = append(m.Interfaces, l)
		}
		if disk := v.Get("userDisk"); disk.Exists() {
			m.UserDisks = []userDisk{{disk.Get("volumeName").Text(), disk.Get("size").Int()}}
			m.SystemDiskSize = convert.Unknown("GiB for the system, which would leave no room for user_disks")
		}
		if size := v.Get("systemDiskSize").Int(); size != 0 {
			m.SystemDiskSize = size
		}
		m.takePatches(readPatches(f, v.Get("patches"), setWeight))
		machines = append(machines, m.completed(d))
	}
	at := slices.Concat(pool, []string{"machines"})
	d.Set([0]machine{}, at...)
	d.Set(machines, at...)
	return len(machines)
}
