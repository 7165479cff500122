package pve_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/test/lab/pve"
)

func version(major int) func(*pve.Options) { return func(o *pve.Options) { o.Version = major } }

func schemaIn(t *testing.T, dir string) func(*pve.Options) {
	return func(o *pve.Options) {
		var err error
		if o.Schema, err = pve.LoadSchema(dir, o.Version); err != nil {
			t.Fatal(err)
		}
	}
}

// eachSchema runs a test for both versions of the small schema, and of the published one if that is named.
func eachSchema(t *testing.T, test func(t *testing.T, dir string, major int)) {
	dirs := map[string]string{"small": "testdata"}
	if dir := os.Getenv("POOLS_LAB_PVE_SCHEMA"); dir != "" {
		dirs["published"] = dir
	} else {
		t.Log("POOLS_LAB_PVE_SCHEMA is not set, so only the small schema is used")
	}
	for name, dir := range dirs {
		for _, major := range []int{8, 9} {
			t.Run(fmt.Sprint(name, major), func(t *testing.T) { test(t, dir, major) })
		}
	}
}

func TestMisspeltParameterBreaksTheSchema(t *testing.T) {
	eachSchema(t, func(t *testing.T, dir string, major int) {
		r := newRig(t, version(major), schemaIn(t, dir))
		r.expect("POST "+vms+" vmid=100&cores=2&net3=virtio=BC:24:11:00:00:01,bridge=vmbr0", "task: OK")
		r.expect("POST "+vms+" vmid=101&coers=2", "400 ", `"coers":"property is not defined in schema`)
		if got := r.violated(); len(got) != 1 || !strings.Contains(got[0], "coers") {
			t.Errorf("violations: %q", got)
		}
	})
}

// The lab's own rules allow all of these, so it is the schema that refuses them.
func TestSchemaIsEnforced(t *testing.T) {
	const create = "POST " + vms + " vmid=100&"
	r := newRig(t, version(8), schemaIn(t, "testdata"))
	cases := map[string]string{
		"GET /version":               "501 Method 'GET /version' not implemented",
		create + "onboot=1":          `"onboot":"property is not defined`,
		create + "cores=9":           "maximum value of 8",
		create + "name=toolong":      "does not match the regex pattern",
		create + "bios=ovmf":         "enumeration 'seabios'",
		create + "net0=virtio,tag=3": "tag: property is not defined",
	}
	for request, want := range cases {
		r.expect(request, want)
	}
	if got := r.violated(); len(got) != len(cases) {
		t.Errorf("violations: %q", got)
	}
	newRig(t, version(9), schemaIn(t, "testdata")).expect(create+"onboot=1", "task: OK")
}

func TestRoutesNeedWhatTheSchemaSays(t *testing.T) {
	fill := strings.NewReplacer("{node}", "pve1", "{vmid}", "100", "{storage}", "local", "{zone}", "office", "{pos}", "0", "{poolid}", "k8s").Replace
	eachSchema(t, func(t *testing.T, dir string, major int) {
		data, err := os.ReadFile(filepath.Join(dir, map[int]string{8: "pve-api-subset-8.json", 9: "pve-api-subset.json"}[major]))
		r := newRig(t, version(major), schemaIn(t, dir))
		r.must(err)
		var endpoints map[string]struct{ Permissions struct{ Check []any } }
		r.must(json.Unmarshal(data, &endpoints))
		checked := 0
		for endpoint, described := range endpoints {
			check := described.Permissions.Check
			if len(check) == 0 || check[0] != "perm" {
				continue
			}
			// The unknown parameter stops a permitted request before it has any effect.
			request, at := fill(endpoint)+"?zone=office&poolid=k8s&unknown=1", fill(fmt.Sprint(check[1]))
			r.token = "new@pve!none=n"
			refusal := r.do(request).status
			if strings.HasPrefix(refusal, "501") {
				continue
			}
			checked++
			privileges := strings.Fields(strings.Trim(fmt.Sprint(check[2]), "[]"))
			r.check(endpoint, refusal, fmt.Sprintf("403 Permission check failed (%s, %s)", at, strings.Join(privileges, "|")))
			if len(privileges) > 1 && !slices.Contains(check[3:], "any") {
				t.Errorf("%s needs all of %q, and the lab takes any", endpoint, privileges)
			}
		}
		if checked == 0 {
			t.Error("no route was checked")
		}
	})
}

func TestVersionsDiffer(t *testing.T) {
	old, current := newRig(t, version(8)), newRig(t, version(9))
	for _, tc := range [][3]string{
		{"GET /version", `"release":"8.4"`, `"release":"9.1"`},
		{"GET " + vm + "/config", `does not exist {"data":null}`, `"message":"Configuration file`},
		{"POST " + vms + " vmid=100&tags=b;A", "task: OK", "task: OK"},
		{"GET " + vm + "/config", `"tags":"b;A"`, `"tags":"a;b"`},
		{"PUT " + vm + "/config x=" + strings.Repeat("x", 64<<10), "501 for data too large", "400 "},
		{"PUT /cluster/sdn lock-token=x", "400 ", "task: OK"},
		{"POST /cluster/sdn/lock", "501 ", "200 OK"},
		{"GET /access/permissions?path=/", "VM.Monitor", "!VM.Monitor"},
		{"GET /access/permissions?path=/", "!VM.GuestAgent", "VM.GuestAgent.Audit"},
	} {
		old.expect(tc[0], tc[1])
		current.expect(tc[0], tc[2])
	}
}
