package pve_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
)

func (r *rig) pveum(commands ...string) (output string) {
	r.t.Helper()
	for _, command := range commands {
		var err error
		output, err = r.RunAsRoot(strings.Fields("pveum " + command))
		r.must(err)
	}
	return output
}

// useToken makes a token of ops@pve, and calls with it from then on.
func (r *rig) useToken(name, options string) {
	r.t.Helper()
	r.token = "ops@pve!" + name + "=" + regexp.MustCompile(`[0-9a-f-]{36}`).FindString(r.pveum("user token add ops@pve "+name+options))
}

func TestACLs(t *testing.T) {
	const create = "POST " + vms + " vmid="
	r := newRig(t)
	r.pveum("role add Make --privs VM.Allocate", "role add Look -privs=VM.Audit", "user add ops@pve")
	r.useToken("split", "")
	r.pveum("acl modify /vms --token ops@pve!split --role Make")
	r.expect(create+"100", "403 Permission check failed (/vms/100, VM.Allocate)")
	r.pveum("acl modify / --users ops@pve --roles Make,Look")
	r.expect(create+"100", "task: OK")
	r.expect("GET "+vm+"/config", "403 ")

	r.pveum("acl modify /vms/101 --tokens ops@pve!split --roles Look --propagate 0")
	r.expect(create+"101", "403 ")
	r.expect("GET /access/permissions", `"/vms":{"VM.Allocate":1}`, `"/vms/101":{"VM.Audit":0}`, `!"/":`)

	r.useToken("whole", " --privsep 0 --output-format json")
	r.expect("GET "+vm+"/config", "200 OK")
	const nic = "PUT " + vm + "/config net0=virtio,bridge=office0"
	r.pveum("role modify Make --append --privs VM.Config.Network", "acl modify /sdn/zones/localnetwork --user ops@pve --role PVESDNUser")
	r.expect(nic, "403 Permission check failed (/sdn/zones/office/office0, SDN.Use)")
	r.expect(bridges, "vmbr0", "!office0")
	r.pveum("acl modify /sdn/zones/office --user ops@pve --role PVESDNUser")
	r.expect(nic, "200 OK")
	r.check("writes", fmt.Sprint(r.WritesByToken()), "ops@pve!split:3", "ops@pve!whole:2")
}

func TestPveumRefusals(t *testing.T) {
	rigs := map[int]*rig{8: newRig(t, version(8)), 9: newRig(t, version(9))}
	for _, tc := range []struct {
		major         int
		command, want string
	}{
		{8, "role add R --privs VM.GuestAgent.Audit", "invalid privilege 'VM.GuestAgent.Audit'"},
		{9, "role add R --privs VM.Monitor", "invalid privilege 'VM.Monitor'"},
		{9, "role add PVEPools", "'PVE' namespace"},
		{9, "role add R --colour red", "Unknown option: colour"},
		{9, "role add R --privs VM.Audit VM.Allocate", "too many arguments"},
		{9, "user token add nobody@pve t1", "no such user"},
		{9, "acl modify /sdn/vnets/x --users new@pve --roles NoAccess", "invalid ACL path"},
		{9, "acl modify / --users new@pve --roles None", "role 'None' does not exist"},
		{9, "group add g", "unknown command"},
	} {
		_, err := rigs[tc.major].RunAsRoot(strings.Fields("pveum " + tc.command))
		rigs[tc.major].check(tc.command, fmt.Sprint(err), tc.want)
	}
}
