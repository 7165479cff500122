package pve

import (
	"fmt"
	"strings"
)

// gpuMapping is the one PCI resource mapping.
const gpuMapping = "a100"

func (s *Server) pciRoutes() []route {
	privileges := []string{"Mapping.Use", "Mapping.Modify", "Mapping.Audit"}
	return []route{
		{pattern: "GET /cluster/mapping/pci", params: params{"check-node": dnsName}, handle: func(c *call) (any, error) {
			if !s.can(c, "/mapping/pci/"+gpuMapping, privileges...) {
				return []object{}, nil
			}
			row := s.mappingRow()
			row["id"] = gpuMapping
			if name := c.params["check-node"]; name != "" {
				row["checks"] = []object{}
				if h := s.hostNamed(name); h == nil || h.cards == 0 {
					row["checks"] = []object{{"severity": "warning", "message": fmt.Sprintf("No mapping for node %s.", name)}}
				}
			}
			return []object{row}, nil
		}},
		{pattern: "GET /cluster/mapping/pci/{id}", allow: s.on("/mapping/pci/{id}", privileges...), handle: func(c *call) (any, error) {
			if c.params["id"] != gpuMapping {
				return nil, die("mapping '%s' not found", c.params["id"])
			}
			return s.mappingRow(), nil
		}},
	}
}

func (s *Server) mappingRow() object {
	var cards []string
	for _, h := range s.hosts {
		for i := range h.cards {
			cards = append(cards, fmt.Sprintf("id=10de:20b5,iommugroup=%d,node=%s,path=0000:%02x:00.0,subsystem-id=10de:1533", 20+i, h.name, 0x41+i))
		}
	}
	return object{"type": "pci", "description": "NVIDIA A100", "map": cards, "digest": digestOf(cards)}
}

// checkCards finds a card for each mapped hostpci option. A VM holds its cards while it runs.
func (s *Server) checkCards(v *vm) error {
	_, keys := v.config.devices()
	if len(keys) == 0 {
		return nil
	}
	free := v.host.cards
	for _, other := range s.vms {
		if other.host == v.host && s.running(other) {
			_, held := other.config.devices()
			free -= len(held)
		}
	}
	for i, key := range keys {
		switch device := pciFormat.read(v.config[key]); {
		case device["mapping"] != gpuMapping || v.host.cards == 0:
			return die("PCI device mapping not found for '%s'", device["mapping"])
		case i >= free:
			return die("could not find a free device for '%s'", key)
		case isOn(device["pcie"]) && !strings.Contains(machineFormat.read(v.config["machine"])["type"], "q35"):
			return die("q35 machine model is not enabled")
		}
	}
	return nil
}
