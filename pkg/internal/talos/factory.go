package talos

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

// A Schematic is what is built into an image.
type Schematic struct {
	// Extensions are a sorted set of official ones.
	Extensions []string
	// KernelArgs keep their order, which matters to the kernel.
	KernelArgs []string
}

// NewSchematic merges lists of extensions.
func NewSchematic(lists ...[]string) Schematic {
	return Schematic{Extensions: slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))}
}

// canonical is the schematic as the factory re-encodes it: the same fields in the same order, by the same library.
func (s Schematic) canonical() []byte {
	var document struct {
		Customization struct {
			KernelArgs []string `yaml:"extraKernelArgs,omitempty"`
			Extensions struct {
				Official []string `yaml:"officialExtensions,omitempty"`
			} `yaml:"systemExtensions,omitempty"`
		} `yaml:"customization"`
	}
	document.Customization.KernelArgs, document.Customization.Extensions.Official = s.KernelArgs, s.Extensions
	text, _ := yaml.Marshal(document) // lists of strings always encode
	return text
}

// ID returns the id that a factory gives the schematic, so that a plan with nothing to build needs no factory.
func (s Schematic) ID() string { return Hash(s.canonical()) }

// Installer returns the reference of the image that installs and upgrades a machine.
func Installer(image cluster.Image, platform string) string {
	_, address, _ := strings.Cut(image.Factory, "://")
	// A registry's path belongs in a mirror.
	host, _, _ := strings.Cut(address, "/")
	return fmt.Sprintf("%s/%s-installer/%s:%s", host, platform, image.Schematic, image.Version)
}

// extensionAliases are names that the factory builds although its lists lack them.
var extensionAliases = map[string]string{
	"siderolabs/amdgpu-firmware":                "siderolabs/amdgpu",
	"siderolabs/gasket":                         "siderolabs/gasket-driver",
	"siderolabs/i915-ucode":                     "siderolabs/i915",
	"siderolabs/nonfree-kmod-nvidia":            "siderolabs/nonfree-kmod-nvidia-lts",
	"siderolabs/nvidia-container-toolkit":       "siderolabs/nvidia-container-toolkit-lts",
	"siderolabs/nvidia-fabricmanager":           "siderolabs/nvidia-fabric-manager-lts",
	"siderolabs/nvidia-open-gpu-kernel-modules": "siderolabs/nvidia-open-gpu-kernel-modules-lts",
	"siderolabs/talos-vmtoolsd":                 "siderolabs/vmtoolsd-guest-agent",
	"siderolabs/usb-modem":                      "siderolabs/usb-modem-drivers",
	"siderolabs/v4l-uvc":                        "siderolabs/v4l-uvc-drivers",
	"siderolabs/xe-guest-utilities":             "siderolabs/xen-guest-agent",
}

// A Factory is an Image Factory at a base URL.
type Factory string

// ErrNoSuchVersion is wrapped when a factory does not build a Talos version.
var ErrNoSuchVersion = errors.New("the Image Factory has no such Talos version")

// Versions returns the versions of Talos that the factory builds, prereleases too.
func (f Factory) Versions(ctx context.Context) (versions []api.Version, err error) {
	err = f.call(ctx, http.MethodGet, "/versions", nil, &versions)
	return versions, err
}

// Extensions returns the names that the factory accepts for a Talos version.
func (f Factory) Extensions(ctx context.Context, version api.Version) ([]string, error) {
	versions, err := f.Versions(ctx)
	if err != nil {
		return nil, err
	}
	if !slices.Contains(versions, version) {
		return nil, ErrNoSuchVersion
	}
	var official []struct{ Name string }
	if err := f.call(ctx, http.MethodGet, "/version/"+string(version)+"/extensions/official", nil, &official); err != nil {
		return nil, err
	}
	var names []string
	for _, extension := range official {
		names = append(names, extension.Name)
	}
	for alias, name := range extensionAliases {
		if slices.Contains(names, name) {
			names = append(names, alias)
		}
	}
	slices.Sort(names)
	return names, nil
}

// Register stores a schematic, without which the factory builds none of its images.
func (f Factory) Register(ctx context.Context, s Schematic) error {
	var answer struct{ ID string }
	if err := f.call(ctx, http.MethodPost, "/schematics", s.canonical(), &answer); err != nil {
		return err
	}
	if answer.ID != s.ID() {
		return hint.With(fmt.Errorf("the Image Factory at %s calls schematic %s %s", f, s.ID(), answer.ID), "a factory that adds an owner to schematics is not supported")
	}
	return nil
}

func (f Factory) call(ctx context.Context, method, path string, body []byte, answer any) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, string(f)+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return hint.With(fmt.Errorf("the Image Factory does not answer: %w", err), "check talos.image_factory and the network")
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		text, _ := io.ReadAll(io.LimitReader(response.Body, 300))
		return fmt.Errorf("the Image Factory answered %s %s with %s: %s", method, request.URL, response.Status, bytes.TrimSpace(text))
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, 8<<20)).Decode(answer); err != nil {
		return hint.With(fmt.Errorf("%s is no Image Factory: %w", f, err), "check talos.image_factory")
	}
	return nil
}
