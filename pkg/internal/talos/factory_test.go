package talos

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// The ids that the public Image Factory gives these schematics.
const (
	vanillaID    = "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba"
	guestAgentID = "ce4c980550dd2ab1b17bbf2b08801c7eb59418eafe8f279833297925d67c7515"
)

func TestSchematicID(t *testing.T) {
	agent := []string{"siderolabs/qemu-guest-agent"}
	expectEqual(t, NewSchematic().ID(), vanillaID)
	expectEqual(t, NewSchematic(agent).ID(), guestAgentID)
	expectEqual(t, NewSchematic(agent, nil, agent).ID(), guestAgentID)
	expectEqual(t, NewSchematic([]string{"x/b", "x/a"}, []string{"x/b"}).ID(), NewSchematic([]string{"x/a", "x/b"}).ID())
}

func TestSchematicWithKernelArgs(t *testing.T) {
	// The id is from the factory's own tests.
	expectEqual(t, Schematic{KernelArgs: []string{"noapic", "nolapic"}}.ID(), "9cba8e32753f91a16c1837ab8abf356af021706ef284aef07380780177d9a06c")

	awkward := Schematic{Extensions: []string{"x/a"}, KernelArgs: []string{"-console", "1", "a: b", `acpi_osi="Windows 2015"`}}
	expectEqual(t, string(awkward.canonical()), `customization:
    extraKernelArgs:
        - -console
        - "1"
        - 'a: b'
        - acpi_osi="Windows 2015"
    systemExtensions:
        officialExtensions:
            - x/a
`)
}

func TestSchematicWithOverlay(t *testing.T) {
	// The id is from the factory's own tests.
	board := Schematic{Overlay: &api.Overlay{Image: "siderolabs/sbc-raspberrypi", Name: "rpi_generic"}}
	expectEqual(t, board.ID(), "ee21ef4a5ef808a9b7484cc0dda0f25075021691c8c09a276591eedb638ea1f9")
	expectEqual(t, contentsOf(board.canonical()).Overlay, "rpi_generic")
	for _, text := range []string{"", "<html>", "{}"} {
		expectEqual(t, contentsOf([]byte(text)) == nil, true)
	}
}

func TestInstaller(t *testing.T) {
	image := cluster.Image{Factory: "http://factory.example:8080", Version: "v1.12.6", Schematic: vanillaID}
	expectEqual(t, Installer(image, "nocloud"), "factory.example:8080/nocloud-installer/"+vanillaID+":v1.12.6")
}

func serveFactory(t *testing.T, handler http.HandlerFunc) Factory {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return Factory(server.URL)
}

func TestExtensionsIncludeTheAliasesOfThoseListed(t *testing.T) {
	answers := map[string]string{
		"/versions":                            `["v1.12.6"]`,
		"/version/v1.12.6/extensions/official": `[{"name": "siderolabs/nonfree-kmod-nvidia-lts"}, {"name": "siderolabs/iscsi-tools"}]`,
	}
	factory := serveFactory(t, func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, answers[r.URL.Path]) })
	names, err := factory.Extensions(t.Context(), "v1.12.6")
	check(t, err)
	expectEqual(t, names, []string{"siderolabs/iscsi-tools", "siderolabs/nonfree-kmod-nvidia", "siderolabs/nonfree-kmod-nvidia-lts"})

	_, err = factory.Extensions(t.Context(), "v1.12.99")
	expectError(t, err, ErrNoSuchVersion.Error())
}

func TestRegisterPostsTheSchematic(t *testing.T) {
	factory := serveFactory(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		expectEqual(t, fmt.Sprintf("%s %s %s", r.Method, r.URL.Path, body), "POST /schematics customization: {}\n")
		w.WriteHeader(http.StatusCreated)
		_, _ = fmt.Fprintf(w, `{"id": %q}`, vanillaID)
	})
	check(t, factory.Register(t.Context(), NewSchematic()))
}

func TestFactoryErrors(t *testing.T) {
	for _, tt := range []struct {
		name   string
		status int
		body   string
		parts  []string
	}{
		{"refused", http.StatusBadRequest, "unknown field\n", []string{"POST", "/schematics with 400 Bad Request: unknown field"}},
		{"another server", http.StatusOK, "<html>", []string{"is no Image Factory", "\nhint: check talos.image_factory"}},
		{"another id", http.StatusCreated, `{"id": "abc"}`, []string{vanillaID, "abc", "\nhint: "}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			factory := serveFactory(t, func(w http.ResponseWriter, _ *http.Request) {
				w.WriteHeader(tt.status)
				_, _ = io.WriteString(w, tt.body)
			})
			expectError(t, factory.Register(t.Context(), NewSchematic()), tt.parts...)
		})
	}
	t.Run("no answer", func(t *testing.T) {
		factory := serveFactory(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
		_, err := factory.Extensions(t.Context(), "v1.12.6")
		expectError(t, err, "does not answer", "\nhint: check talos.image_factory")
	})
}
