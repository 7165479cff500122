package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/google/uuid"

	"github.com/kubectl-pools/kubectl-pools/test/lab/pve"
)

// schemaVariable names the folder of the published API schema.
const schemaVariable = "POOLS_LAB_PVE_SCHEMA"

type proxmox struct {
	*pve.Server
	schema bool
}

func startProxmox(_ context.Context, l *lab, about *description) (hypervisor, error) {
	certificate, ca, err := newCertificate(lowAddress(l.net, 1))
	if err != nil {
		return nil, err
	}
	token := pve.Token{ID: "pools@pve!lab", Secret: uuid.NewString(), Grants: map[string][]string{"/": pve.Administrator()}}
	about.ProxmoxURL, about.CAFile = "https://"+l.claim.Addr().String(), l.dir.path(caFile)
	about.TokenID, about.TokenSecret = token.ID, token.Secret
	if err := os.WriteFile(about.CAFile, ca, 0o644); err != nil {
		return nil, err
	}
	var schema pve.Schema
	if l.SchemaDir != "" {
		if schema, err = pve.LoadSchema(l.SchemaDir, l.ProxmoxVersion); err != nil {
			return nil, fmt.Errorf("%s names no usable schema: %w", schemaVariable, err)
		}
	}
	if err := installHostCommands(l.dir); err != nil {
		return nil, err
	}
	server := pve.New(pve.Options{
		Version: l.ProxmoxVersion, Schema: schema,
		World: l.guests(), Net: l.net, Tokens: []pve.Token{token}, Latency: l.Latency, Violation: l.violate, Write: l.gate.write,
	})
	go serveHTTP(tls.NewListener(l.claim, &tls.Config{Certificates: []tls.Certificate{certificate}}), server)
	return proxmox{server, l.SchemaDir != ""}, nil
}

// hostCommands are put on the lab's PATH, so that commands meant for a host can be pasted.
var hostCommands = map[string]string{"pveum": "Manage Proxmox roles, users, tokens, ACLs and pools", "pvesm": "Manage Proxmox storages"}

func installHostCommands(dir labDir) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	err = os.Mkdir(dir.path(commandsDir), 0o755)
	for name := range hostCommands {
		script := fmt.Appendf(nil, "#!/bin/sh\nexec %s %s %s \"$@\"\n", shellQuote(self), name, shellQuote(string(dir)))
		err = errors.Join(err, os.WriteFile(dir.path(commandsDir+"/"+name), script, 0o755))
	}
	return err
}

func (p proxmox) Inspect(seen *inspection) error {
	for _, vm := range p.VMs() {
		seen.Machines = append(seen.Machines, machine{Name: vm.Name, ID: strconv.Itoa(vm.ID), Host: vm.Host, Running: vm.Running, Pool: vm.Pool, Config: vm.Config, Firewall: vm.Firewall})
	}
	seen.Volumes, seen.Disks, seen.Downloads = p.Files(), p.Disks(), p.Downloads()
	seen.Requests.Reads, seen.Requests.Writes = p.Requests()
	seen.SDN.Applied, seen.SDN.Staged = p.SDN()
	seen.Requests.ByToken, seen.Schema = p.WritesByToken(), p.schema
	return nil
}

func (p proxmox) Clear() error {
	p.Server.Clear()
	return nil
}

const proxmoxSection = `proxmox:
  url: %s
  ca_file: %s
  storage: local-lvm
  iso_storage: local
  network:
    %s
`

func proxmoxRepo(about description, s settings) (providerRepo, error) {
	ca, err := os.ReadFile(about.CAFile)
	share := providerRepo{
		section: fmt.Sprintf(proxmoxSection, about.ProxmoxURL, caFile, networks[s.Network].attachment),
		small:   []string{"cores: 2", "memory: 4", "disk: 20"},
		large:   []string{"cores: 8", "memory: 32", "disk: 100"},
		files:   map[string][]byte{caFile: ca},
		secrets: map[string]string{"proxmox.token_id": about.TokenID, "proxmox.token_secret": about.TokenSecret},
	}
	if s.isolated() {
		// A second emulated core costs a worker more than it gives.
		share.worker = []string{"cores: 1", "memory: 2", "disk: 20"}
		share.large = share.worker
	}
	return share, err
}
