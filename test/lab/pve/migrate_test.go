package pve_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"
)

const (
	migrate  = "POST " + vm + "/migrate "
	liveMove = "target=pve2&online=1&with-local-disks=1"
	movedVM  = "/nodes/pve2/qemu/100"
	aborted  = "task: migration aborted"
)

// outcome is the end of a request, and the log of its task if it has one.
func (r *rig) outcome(request string) string {
	r.t.Helper()
	a := r.do(request)
	got := r.await(a)
	if upid := dataOf[string](a); upid != "" {
		got += " " + r.do(fmt.Sprintf("GET /nodes/%s/tasks/%s/log", strings.Split(upid, ":")[1], upid)).body
	}
	return got
}

func (r *rig) asRoot(command string) error {
	_, err := r.RunAsRoot(strings.Fields(command))
	return err
}

func TestMigration(t *testing.T) {
	asking := func(requests ...string) func(*rig) error {
		return func(r *rig) error {
			for _, request := range requests {
				r.expect(request, "OK")
			}
			return nil
		}
	}
	const stop, set = "POST " + vm + "/status/stop", "PUT " + vm + "/config "
	const cd = "ide2=local:iso/seed.iso,media=cdrom"
	for _, tc := range []struct {
		name, options string
		before        func(*rig) error
		params        string
		want, log     string
	}{
		{"live", "serial0=socket&ide2=none,media=cdrom", nil, liveMove, "task: OK", "migration finished successfully"},
		{"stopped", "", asking(stop), "target=pve2", "task: OK", "found local disk 'local-lvm:vm-100-disk-0' (attached)"},
		{"stopped, with online", "", asking(stop), "target=pve2&online=1&force=0", "task: OK", ""},
		{"no privilege", "", func(r *rig) error { return r.Revoke("VM.Migrate") }, liveMove, "403 Permission check failed (/vms/100, VM.Migrate)", ""},
		{"same host", "", nil, "target=pve1", "400 ", "target is local node."},
		{"unknown host", "", nil, "target=pve9", "500 no such cluster node 'pve9'", ""},
		{"force", "", nil, liveMove + "&force=1", "400 ", "Only root may use this option."},
		{"not online", "", nil, "target=pve2", "500 can't migrate running VM without --online", ""},
		{"no storage", "", func(r *rig) error { return r.asRoot("pvesm set local-lvm --nodes pve1,pve3") }, liveMove,
			"500 storage 'local-lvm' is not available on node 'pve2'", ""},
		{"wrong content", "", func(r *rig) error { return r.asRoot("pvesm set local-lvm --content rootdir") }, liveMove,
			"500 local-lvm:vm-100-disk-0: content type 'images' is not available on storage 'local-lvm'", ""},
		{"offline host", "", func(r *rig) error { return r.SetOffline("pve2", true) }, liveMove, aborted, "Can't connect to destination address"},
		{"raw PCI", "", func(r *rig) error { return r.AttachDevice("node", "pci") }, liveMove, aborted, "uses local devices: hostpci0"},
		{"raw USB", "", func(r *rig) error { return r.AttachDevice("node", "usb") }, liveMove, aborted, "uses local devices: usb0"},
		{"local CD", cd, nil, liveMove, aborted, "'local:iso/seed.iso': local cdrom image"},
		{"pending CD", "", asking(set + cd), liveMove, aborted, "local cdrom image"},
		{"host's drive", "ide2=cdrom,media=cdrom", nil, liveMove, aborted, "can't migrate local cdrom drive"},
		{"local disks", "", nil, "target=pve2&online=1", aborted, "without with-local-disks option"},
		{"another's local disk", "", asking("POST "+vms+" vmid=101&scsi0=local-lvm:1", set+"scsi1=local-lvm:vm-101-disk-0"), liveMove,
			aborted, "owned by other VM (owner = VM 101)"},
		{"another's shared disk", "", func(r *rig) error { return r.AttachVolume("node", false) }, liveMove, "task: OK", "!shared:"},
		{"full storage", "", asking("POST /nodes/pve2/qemu vmid=101&scsi0=local-lvm:1048575"), liveMove, aborted, "not enough space"},
		{"full memory", "memory=4096", asking("POST /nodes/pve2/qemu vmid=101&memory=67104000", "POST /nodes/pve2/qemu/101/status/start"), liveMove,
			"task: migration problems", "online migrate failure"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			r := newRig(t)
			r.boot(tc.options)
			if tc.before != nil {
				r.must(tc.before(r))
			}
			want, history := r.VMs()[0], r.world.history()
			r.check(tc.params, r.outcome(migrate+tc.params), tc.want, tc.log)
			if tc.want == "task: OK" {
				want.Host = "pve2"
			}
			if got := r.VMs()[0]; !reflect.DeepEqual(got, want) || r.world.history() != history || len(r.violated()) > 0 {
				t.Errorf(" got: %v\nwant: %v\nhistory: %s\nviolations: %q", got, want, r.world.history(), r.violated())
			}
		})
	}
}

func TestMigrationOfMappedDevices(t *testing.T) {
	for _, tc := range [][3]string{
		{"start=1", "pve3", "can't live migrate running VM which uses following mapped devices: hostpci0:a100"},
		{"start=1", "pve1", "can't migrate to 'pve1': missing mapped devices hostpci0"},
		{"start=0", "pve1", "can't migrate to 'pve1': missing mapped devices hostpci0"},
		{"start=0", "pve3", "task: OK"},
	} {
		r := newRig(t)
		r.expect("POST /nodes/pve2/qemu vmid=100&hostpci0=mapping=a100&"+tc[0], "task: OK")
		r.until("the start", func() bool { return r.VMs()[0].Running == (tc[0] == "start=1") })
		r.check(fmt.Sprint(tc), r.outcome("POST "+movedVM+"/migrate online=1&target="+tc[1]), tc[2])
	}
}

func TestMigrationKeepsEverything(t *testing.T) {
	r := newRig(t)
	r.must(r.asRoot("pveum pool add k8s"))
	r.boot("pool=k8s&tags=ours&scsi1=local-lvm:10&scsi2=shared:1")
	r.expect("PUT "+vm+"/config cores=4&delete=scsi1", "200 OK")
	r.expect("POST "+vm+"/firewall/rules type=in&action=DROP", "200 OK")
	want := r.VMs()[0]
	want.Host = "pve2"

	r.SlowTasks(time.Second)
	started := r.do(migrate + liveMove)
	r.until("the lock", func() bool { return r.VMs()[0].Config["lock"] == "migrate" })
	r.expect(migrate+liveMove, "500 VM is locked (migrate)")
	r.expect("PUT "+vm+"/config tags=late", "500 VM is locked (migrate)")
	r.check("the task", started.body+r.await(started), ":qmigrate:100:", "task: OK")
	r.Clear()

	if got := r.VMs()[0]; !reflect.DeepEqual(got, want) {
		t.Errorf(" got: %v\nwant: %v", got, want)
	}
	r.expect("GET "+vm+"/config", "does not exist")
	r.expect("GET "+movedVM+"/pending", `"key":"cores","pending":4`)
	r.expect("GET /nodes/pve1/storage/local-lvm/status", `"used":0`)
	r.expect("GET /nodes/pve2/storage/local-lvm/status", fmt.Sprintf(`"used":%d`, int64(4300+10<<10)<<20))
	r.expect("POST "+movedVM+"/status/reboot", "task: OK")
	r.until("the same machine to restart", func() bool { return r.world.history() == "on, off by client, on" })
}

func TestMigrationBetweenCPUModels(t *testing.T) {
	for _, tc := range []struct {
		cpu             string
		live, violation bool
	}{{"host", true, true}, {"max", true, true}, {"host", false, false}, {"x86-64-v2-AES", true, false}} {
		r := newRig(t)
		r.must(r.SetCPUModel("pve2", "AMD EPYC"))
		r.expect("GET /nodes/pve1/status", `"model":"Simulated x86-64-v3"`)
		r.expect("GET /nodes/pve2/status", `"model":"AMD EPYC"`)
		r.expect("POST "+vms+" vmid=100&cpu="+tc.cpu, "task: OK")
		if tc.live {
			r.expect("POST "+vm+"/status/start", "task: OK")
		}
		r.expect(migrate+"target=pve2&online=1", "task: OK")
		if got := r.violated(); len(got) > 0 != tc.violation {
			t.Errorf("%v: violations %q", tc, got)
		}
	}
}

func TestMigrationUnderHA(t *testing.T) {
	r := newRig(t)
	r.boot("")
	r.must(r.AddToHA("node"))
	r.expect(migrate+"target=pve2", "without --online")
	started := r.do(migrate + "target=pve2&online=1")
	r.check("the task", started.body+r.await(started), ":hamigrate:100:", "task: OK")
	r.until("the move", func() bool { return r.VMs()[0].Host == "pve2" })
	r.expect("GET /nodes/pve1/tasks?typefilter=qmigrate", `"tokenid":""`, `"status":"OK"`)
	r.check("history", r.world.history(), "!off")
}

func TestHostLostDuringMigration(t *testing.T) {
	for host, running := range map[string]bool{"pve1": false, "pve2": true} {
		r := newRig(t)
		r.boot("")
		r.SlowTasks(time.Second)
		started := r.do(migrate + liveMove)
		r.until("the lock", func() bool { return r.VMs()[0].Config["lock"] != "" })
		r.must(r.PowerOffHost(host))
		r.until("the lock to go", func() bool { return r.VMs()[0].Config["lock"] == "" })
		r.must(r.PowerOnHost(host))
		r.check(host, r.await(started)+fmt.Sprint(r.VMs()), aborted, fmt.Sprint("node pve1 ", running))
	}
}

func TestMigratedVMSharesItsNewHostsFate(t *testing.T) {
	r := newRig(t)
	r.boot("onboot=1")
	r.expect("POST /nodes/pve2/qemu vmid=101&name=manual", "task: OK")
	r.expect("POST /nodes/pve2/qemu/101/status/start", "task: OK")
	r.expect(migrate+liveMove, "task: OK")
	r.must(r.PowerOffHost("pve1"))
	r.check("without the source", fmt.Sprint(r.VMs()), "node pve2 true")

	r.must(r.PowerOffHost("pve2"))
	r.must(r.PowerOffHost("pve3"))
	r.Clear()
	r.expect("GET "+movedVM+"/status/current", "595 ")
	r.check("host-online", fmt.Sprint(r.SetOffline("pve2", false)), "pve2 is switched off")
	r.must(r.PowerOnHost("pve2"))
	r.expect("GET /nodes/pve2/tasks?source=active", "startall")
	r.check("without quorum", fmt.Sprint(r.VMs()), "node pve2 false", "manual pve2 false")

	r.must(r.PowerOnHost("pve1"))
	r.until("the start at boot", func() bool { return r.world.history() == "on, off by fault, on" })
	r.check("with quorum", fmt.Sprint(r.VMs()), "node pve2 true", "manual pve2 false")
}
