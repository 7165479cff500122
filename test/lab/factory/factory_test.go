package factory_test

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/test/lab/factory"
)

const host = "127.20.0.1:8080"

func call(f *factory.Server, method, path, body string) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	f.ServeHTTP(answer, httptest.NewRequest(method, path, strings.NewReader(body)))
	return answer
}

func post(t *testing.T, f *factory.Server, schematic string) string {
	t.Helper()
	answer := call(f, http.MethodPost, "/schematics", schematic)
	var created struct{ ID string }
	if err := json.Unmarshal(answer.Body.Bytes(), &created); err != nil || answer.Code != http.StatusCreated {
		t.Fatalf("%s: %d %s", schematic, answer.Code, answer.Body)
	}
	return created.ID
}

func withExtension(name string) string {
	return "customization: {systemExtensions: {officialExtensions: [" + name + "]}}"
}

// The ids are those of the real factory.
func TestSchematicIDs(t *testing.T) {
	for schematic, want := range map[string]string{
		`{}`:                                   "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba",
		`customization: {extraKernelArgs: []}`: "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba",
		withExtension("siderolabs/qemu-guest-agent"):                      "ce4c980550dd2ab1b17bbf2b08801c7eb59418eafe8f279833297925d67c7515",
		`{"customization": {"extraKernelArgs": ["noapic", "nolapic"]}}`:   "9cba8e32753f91a16c1837ab8abf356af021706ef284aef07380780177d9a06c",
		`customization: {meta: [{key: 10, value: foo}]}`:                  "d308a2a5ee2277bed5fbaa104fcbc8d59122abfa737df987a95b4ca763459a7f",
		`overlay: {name: rpi_generic, image: siderolabs/sbc-raspberrypi}`: "ee21ef4a5ef808a9b7484cc0dda0f25075021691c8c09a276591eedb638ea1f9",
	} {
		if got := post(t, factory.New(host), schematic); got != want {
			t.Errorf("%s has the id %s", schematic, got)
		}
	}
}

func TestAnswers(t *testing.T) {
	f := factory.New(host)
	alias, wrong := post(t, f, withExtension("siderolabs/nonfree-kmod-nvidia")), post(t, f, withExtension("siderolabs/nope"))
	unknown := strings.Repeat("0", 64)
	for _, tc := range []struct{ method, path, body, want string }{
		{"POST", "/schematics", "colour: red", "400 "},
		{"POST", "/schematics", "owner: me", "400 owner field"},
		{"GET", "/schematics/" + alias, "", "200 customization:\n    systemExtensions:\n"},
		{"GET", "/schematics/" + unknown, "", "404 "},
		{"GET", "/versions", "", `"v1.14.1"]`},
		{"GET", "/version/1.12.6/extensions/official", "", `"name":"siderolabs/nonfree-kmod-nvidia-lts"`},
		{"GET", "/version/v1.99.0/extensions/official", "", "404 "},
		{"GET", "/image/" + alias + "/v1.12.6/nocloud-amd64.qcow2", "",
			`200 {"version":"v1.12.6","platform":"nocloud","schematic":"` + alias + `","extensions":["siderolabs/nonfree-kmod-nvidia-lts"]`},
		{"HEAD", "/image/" + alias + "/v1.12.6/nocloud-amd64.raw.xz", "", "200 "},
		{"HEAD", "/image/" + wrong + "/v1.12.6/nocloud-amd64.qcow2", "", "400 "},
		{"GET", "/image/" + wrong + "/v1.12.6/nocloud-amd64.qcow2", "", `official extension "siderolabs/nope" is not available for Talos version v1.12.6`},
		{"GET", "/image/" + unknown + "/v1.12.6/nocloud-amd64.qcow2", "", "404 "},
		{"GET", "/image/" + alias + "/v1.12.6/nocloud-amd64.qcow2.sha256", "", "402 "},
		{"GET", "/image/" + alias + "/v1.12.6/nocloud-amd64.img", "", "400 "},
	} {
		answer := call(f, tc.method, tc.path, tc.body)
		if got := fmt.Sprint(answer.Code, " ", answer.Body); !strings.Contains(got, tc.want) {
			t.Errorf("%s %s\n got: %.300s\nwant: %s", tc.method, tc.path, got, tc.want)
		}
	}
	if list := call(f, "GET", "/version/v1.12.6/extensions/official", "").Body.String(); strings.Contains(list, `"siderolabs/nonfree-kmod-nvidia"`) {
		t.Error("an alias is listed")
	}

	packed, err := gzip.NewReader(call(f, "GET", "/image/"+alias+"/v1.12.6/nocloud-amd64.raw.gz", "").Body)
	if err != nil {
		t.Fatal(err)
	}
	if image, err := io.ReadAll(packed); err != nil || !json.Valid(image) {
		t.Errorf("unpacked: %s, %v", image, err)
	}
}

func TestInstaller(t *testing.T) {
	f := factory.New(host)
	id := post(t, f, withExtension("siderolabs/zfs"))
	for ref, want := range map[string]string{
		host + "/nocloud-installer/" + id + ":v1.13.9":                      "v1.13.9 nocloud [siderolabs/zfs]",
		host + "/installer/" + id + ":v1.12.6":                              "v1.12.6 metal [siderolabs/zfs]",
		host + "/nocloud-installer/" + id + ":v1.99.0":                      "version 1.99.0 is not available",
		host + "/nocloud-installer/" + strings.Repeat("0", 64) + ":v1.12.6": "schematic not found",
		"other.invalid/nocloud-installer/" + id + ":v1.12.6":                "not an installer of the factory",
	} {
		image, err := f.Installer(ref)
		if got := fmt.Sprintln(image.Version, image.Platform, image.Extensions, err); !strings.Contains(got, want) {
			t.Errorf("%s: got %s", ref, got)
		}
	}
}
