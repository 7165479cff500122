package openstack

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"

	"github.com/gophercloud/gophercloud/v2"
)

func TestAMachineEndsOnlyOnceItsServerIsDeleted(t *testing.T) {
	api := http.NewServeMux()
	answer := func(path, body string) {
		api.HandleFunc("GET "+nova.Path+path, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) })
	}
	// With pages of two, this is all that Nova lists while it has two records of a new server.
	answer("/servers/detail", `{"servers": [{"id": "new", "status": "BUILD", "OS-EXT-STS:task_state": "scheduling"}]}`)
	answer("/servers/running", `{"server": {"id": "running", "status": "ACTIVE"}}`)
	listener := httptest.NewServer(api)
	defer listener.Close()
	address, usualPort := netip.MustParseAddrPort(listener.Listener.Addr().String()), nova.Port
	nova.Port = address.Port()
	defer func() { nova.Port = usualPort }()

	running, deleted := &instance{on: true}, &instance{on: true}
	c := &Cloud{
		admin:     &client{ctx: t.Context(), provider: &gophercloud.ProviderClient{}, address: address.Addr()},
		instances: map[string]*instance{"running": running, "deleted": deleted},
	}
	if _, err := c.followServers(); err != nil {
		t.Fatal(err)
	}
	if running.halted || c.instances["running"] == nil {
		t.Error("the machine of a server that the listing left out was ended")
	}
	if !deleted.halted || c.instances["deleted"] != nil {
		t.Error("the machine of a deleted server lives on")
	}
}
