package qemu

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/kubectl-pools/kubectl-pools/test/lab/guest"
)

func TestRegistryServesOnlyWhatWasBuilt(t *testing.T) {
	kit := t.TempDir()
	if err := os.MkdirAll(filepath.Join(kit, "images", "siderolabs"), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(kit, "images", "siderolabs", "kubelet:v1.34.3.tar"), []byte("a layer"), 0o600); err != nil {
		t.Fatal(err)
	}
	h := &Host{opts: Options{Kit: kit, Installer: func(string) (guest.Image, error) { return guest.Image{}, errors.New("no installer") }}}
	handler := h.Handler(http.NotFoundHandler())
	get := func(path string) *httptest.ResponseRecorder {
		answer := httptest.NewRecorder()
		handler.ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/v2/siderolabs/kubelet/"+path, nil))
		return answer
	}

	if got := get("manifests/v1.34.33").Code; got != http.StatusNotFound {
		t.Errorf("an unknown tag got the status %d", got)
	}
	answer := get("manifests/v1.34.3?ns=ghcr.io")
	if got, want := answer.Header().Get("Docker-Content-Digest"), fmt.Sprintf("sha256:%x", sha256.Sum256(answer.Body.Bytes())); got != want {
		t.Errorf("the manifest is named %q, want %q", got, want)
	}
	var manifest struct{ Layers []descriptor }
	if err := json.Unmarshal(answer.Body.Bytes(), &manifest); err != nil || len(manifest.Layers) != 1 {
		t.Fatalf("the manifest is %s (%v)", answer.Body, err)
	}
	if got := get("blobs/" + manifest.Layers[0].Digest).Body.String(); got != "a layer" {
		t.Errorf("the layer is %q", got)
	}
}
