// Package labtest runs a lab for the length of a Go test. It needs bin/pools-lab, which make build provides.
package labtest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

// logTail is how many lines of the lab's log a failed test shows.
const logTail = 60

// A Lab is a running lab. Its fields are those of lab.json.
type Lab struct {
	// Dir holds repo, remote.git, env and lab.log.
	Dir string `json:"-"`
	// ProxmoxURL is https://HOST:8006, without /api2/json.
	ProxmoxURL  string `json:"proxmox_url"`
	CAFile      string `json:"ca_file"`
	TokenID     string `json:"token_id"`
	TokenSecret string `json:"token_secret"`
	// AuthURL and CloudsFile are set on OpenStack. The file has the clouds lab and lab-admin.
	AuthURL    string `json:"auth_url"`
	CloudsFile string `json:"clouds_file"`
	FactoryURL string `json:"factory_url"`
	CIDR       string `json:"cidr"`
	VIP        string `json:"vip"`
	// Metal holds by name the addresses at which the bare machines wait in maintenance mode.
	Metal map[string]string `json:"metal"`
	// AWS is set on that provider. URL serves S3 too, Subnets are in two zones, and AMIs are by Talos version.
	AWS struct {
		URL, Region, VPC string
		Subnets          []string
		SecurityGroup    string `json:"security_group"`
		KeyName          string `json:"key_name"`
		InstanceProfile  string `json:"instance_profile"`
		AMIs             map[string]string
	} `json:"aws"`

	t       testing.TB
	program string
	env     map[string]string

	mu       sync.Mutex
	expected []string
}

// An Inspection is the output of pools-lab inspect.
type Inspection struct {
	Machines []Machine `json:"machines"`
	// Volumes are the stored images and ISOs, such as local:iso/seed.iso.
	Volumes    []string `json:"volumes"`
	Violations []string `json:"violations"`
	// Held names the write that the fault "hold" has stopped, or is empty.
	Held     string   `json:"held"`
	Requests Requests `json:"requests"`
	// Disks are the VMs' volumes, attached or not, such as local-lvm:vm-100-disk-0.
	Disks []string `json:"disks"`
	// Downloads counts by volume id how often a file was downloaded, on all hosts together.
	Downloads map[string]int `json:"downloads"`
	SDN       SDN            `json:"sdn"`
	// Schema says whether requests are checked against the published schema.
	Schema bool `json:"schema"`
}

// SDN is the config in effect, and the whole config that applying would put into effect.
type SDN struct {
	Applied SDNObjects `json:"applied"`
	Staged  SDNObjects `json:"staged"`
}

// SDNObjects lists ids in order, foreign ones too.
type SDNObjects struct {
	Controllers []string `json:"controllers"`
	Zones       []string `json:"zones"`
	VNets       []string `json:"vnets"`
	Subnets     []string `json:"subnets"`
}

// A Firewall is a VM's options, and its rules from position 0 on.
type Firewall struct {
	Options map[string]string   `json:"options"`
	Rules   []map[string]string `json:"rules"`
}

// A Machine is a VM or a bare machine, foreign or not.
type Machine struct {
	Name    string `json:"name"`
	ID      string `json:"id"`
	Host    string `json:"host"`
	Running bool   `json:"running"`
	// Pool is a VM's resource pool.
	Pool string `json:"pool"`
	// Config holds the options in effect, without those that are pending.
	Config   map[string]string `json:"config"`
	Firewall Firewall          `json:"firewall"`
}

// Requests counts what the provider, and the Talos nodes, have served.
type Requests struct {
	Reads       int `json:"reads"`
	Writes      int `json:"writes"`
	TalosWrites int `json:"talos_writes"`
	// ByToken counts the provider's writes by token id.
	ByToken map[string]int `json:"by_token"`
}

// Start runs pools-lab up with these flags and the test's environment, POOLS_LAB_PVE_SCHEMA included.
// When the test ends, it fails on any unexpected violation and the lab goes down.
func Start(t testing.TB, upFlags ...string) *Lab {
	t.Helper()
	l := &Lab{Dir: filepath.Join(t.TempDir(), "lab"), t: t, program: findProgram(t)}
	l.mustRun("up", upFlags...)
	t.Cleanup(l.finish)

	data, err := os.ReadFile(filepath.Join(l.Dir, "lab.json"))
	if err != nil {
		t.Fatal(err)
	}
	file := struct {
		*Lab
		Env *map[string]string `json:"env"`
	}{l, &l.env}
	if err := json.Unmarshal(data, &file); err != nil {
		t.Fatal(err)
	}
	return l
}

// SkipIfShort leaves a test that needs the lab or its tools to make test-lab.
func SkipIfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("it needs the lab; make test-lab runs it")
	}
}

// startDir is read before any test can change it.
var startDir, _ = os.Getwd()

func findProgram(t testing.TB) string {
	t.Helper()
	SkipIfShort(t)
	root := startDir
	for root != filepath.Dir(root) {
		if _, err := os.Stat(filepath.Join(root, "go.mod")); err == nil {
			break
		}
		root = filepath.Dir(root)
	}
	program := filepath.Join(root, "bin", "pools-lab")
	if _, err := os.Stat(program); err != nil {
		t.Fatalf("no lab: %v\nhint: run make build", err)
	}
	return program
}

// Env returns what the lab's env file sets, as NAME=value. Append it to os.Environ().
func (l *Lab) Env() []string {
	var env []string
	for name, value := range l.env {
		if name == "PATH" {
			value += ":" + os.Getenv("PATH")
		}
		env = append(env, name+"="+value)
	}
	slices.Sort(env)
	return env
}

// Spares returns the addresses of the bare machines that the repository does not list, from lab-spare-01 on.
func (l *Lab) Spares() []string {
	var addresses []string
	for {
		address, found := l.Metal[fmt.Sprintf("lab-spare-%02d", len(addresses)+1)]
		if !found {
			return addresses
		}
		addresses = append(addresses, address)
	}
}

// Inspect returns the lab's state.
func (l *Lab) Inspect() Inspection {
	l.t.Helper()
	var seen Inspection
	if err := json.Unmarshal(l.mustRun("inspect"), &seen); err != nil {
		l.t.Fatal(err)
	}
	return seen
}

// Fault runs pools-lab fault, as in Fault("migrate", "lab-worker-01", "pve3").
func (l *Lab) Fault(args ...string) {
	l.t.Helper()
	l.mustRun("fault", args...)
}

// ExpectViolation permits the violations that contain substring. The test fails if there is none by its end.
func (l *Lab) ExpectViolation(substring string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.expected = append(l.expected, substring)
}

func (l *Lab) finish() {
	l.t.Helper()
	defer l.mustRun("down")
	defer l.showLogOnFailure()
	violations := l.Inspect().Violations

	l.mu.Lock()
	defer l.mu.Unlock()
	for _, violation := range violations {
		if !slices.ContainsFunc(l.expected, func(part string) bool { return strings.Contains(violation, part) }) {
			l.t.Errorf("violation: %s", violation)
		}
	}
	for _, part := range l.expected {
		if !slices.ContainsFunc(violations, func(violation string) bool { return strings.Contains(violation, part) }) {
			l.t.Errorf("expected a violation with %q, and there is none", part)
		}
	}
}

func (l *Lab) showLogOnFailure() {
	if log, err := os.ReadFile(filepath.Join(l.Dir, "lab.log")); err == nil && l.t.Failed() {
		lines := strings.Split(string(log), "\n")
		l.t.Logf("the end of lab.log:\n%s", strings.Join(lines[max(0, len(lines)-logTail):], "\n"))
	}
}

func (l *Lab) mustRun(verb string, args ...string) []byte {
	l.t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(l.program, append([]string{verb, l.Dir}, args...)...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		l.t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return output
}
