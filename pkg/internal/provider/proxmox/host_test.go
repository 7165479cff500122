package proxmox

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

func TestAHostsOwnMemoryCounts(t *testing.T) {
	size := func(n int64) scalar { return scalar(strconv.FormatInt(n*gib, 10)) }
	for used, want := range map[int64]int64{40: 32, 9: 4 + hostReserve/gib} {
		s := &survey{
			hosts: map[string]*host{"pve1": {}},
			vms:   map[string]*vm{testStamp.uuid: {stamp: testStamp}},
			listing: &listing{
				hosts:  map[string]resource{"pve1": {Mem: size(used)}},
				guests: []resource{{Node: "pve1", VMID: "104", mark: testStamp, Mem: size(8)}, {Node: "pve1", VMID: "105", Mem: size(4)}},
			},
		}
		if s.countForeignMemory(); s.hosts["pve1"].foreignMemory != want*gib {
			t.Errorf("of %d GiB in use, %d count as others'; want %d", used, s.hosts["pve1"].foreignMemory/gib, want)
		}
	}
}

func TestOnlyWideVMsGetSockets(t *testing.T) {
	h := &host{cores: 64, memory: 512 * gib, cpu: processor{sockets: 2}}
	for _, tt := range []struct {
		pool api.Pool
		want int
	}{
		{api.Pool{NUMA: true, Cores: 32, Memory: 256}, 1},
		{api.Pool{NUMA: true, Cores: 48, Memory: 64}, 2},
		{api.Pool{NUMA: true, Cores: 8, Memory: 300}, 2},
		{api.Pool{NUMA: true, Cores: 47, Memory: 64}, 1},
		{api.Pool{Cores: 48, Memory: 300}, 1},
	} {
		if got := h.socketsFor(&tt.pool); got != tt.want {
			t.Errorf("%d cores and %d GiB get %d sockets; want %d", tt.pool.Cores, tt.pool.Memory, got, tt.want)
		}
	}
}

func TestVersionsBefore84AreRefused(t *testing.T) {
	for version, supported := range map[string]bool{"7.4-3": false, "8.3.5": false, "8.4.1": true, "9.0.3": true, "": false} {
		p := stub(t, func(w http.ResponseWriter, _ *http.Request) {
			_, _ = fmt.Fprintf(w, `{"data":{"version":%q}}`, version)
		}, nil)
		if _, err := p.majorVersion(t.Context()); (err == nil) != supported {
			t.Errorf("version %q: %v", version, err)
		}
	}
}

func TestAHostWithoutQuorumIsTheLastChoice(t *testing.T) {
	var cutOffHasAnswered sync.WaitGroup
	cutOffHasAnswered.Add(1)
	quorate := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		cutOffHasAnswered.Wait()
		_, _ = io.WriteString(w, `{"data":[{"node":"pve1","status":"offline"},{"node":"pve2"},{"node":"pve3"}]}`)
	}))
	defer quorate.Close()
	p := stub(t, func(w http.ResponseWriter, _ *http.Request) {
		defer cutOffHasAnswered.Done()
		_, _ = io.WriteString(w, `{"data":[{"node":"pve1"},{"node":"pve2","status":"offline"},{"node":"pve3","status":"offline"}]}`)
	}, func(p *api.Proxmox, _ *httptest.Server) { p.FurtherURLs = []string{quorate.URL} })
	if hosts, err := p.api.onlineHosts(t.Context()); !slices.Equal(hosts, []string{"pve2", "pve3"}) {
		t.Errorf("the hosts are %v, %v", hosts, err)
	}
}
