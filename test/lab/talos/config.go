package talos

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"path"
	"reflect"
	"slices"

	machineapi "github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/compatibility"
	"github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/config/configdiff"
	"github.com/siderolabs/talos/pkg/machinery/config/container"
	"github.com/siderolabs/talos/pkg/machinery/config/types/v1alpha1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubectl-pools/kubectl-pools/test/lab/guest"
)

// acquireConfig takes the saved config, or else the platform's. With neither the node is in maintenance mode.
func (n *node) acquireConfig() error {
	var cfg config.Provider
	var platform platformData
	var erased bool
	n.w.locked(func() { cfg, platform, erased = n.m.saved, n.m.platform, n.m.erased })
	if erased {
		return errors.New("no bootable disk")
	}
	// A newer Talos may have saved it.
	if err := decodes(n.image.Version, cfg); err != nil {
		return fmt.Errorf("failed to load config from STATE: %w", err)
	}
	var userData []byte
	if n.image.Platform == "nocloud" && n.hardware.CDs != nil {
		if volume := findCidata(n.hardware.CDs()); volume != nil {
			var err error
			if platform, err = volume.platformData(); err != nil {
				n.m.logf("the platform's network config is ignored: %v", err)
			}
			userData = volume.userData()
		}
	} else if (n.image.Platform == "openstack" || n.image.Platform == "aws") && n.hardware.Metadata != nil {
		platform, userData = n.askMetadata()
	}
	if cfg == nil && userData != nil {
		var err error
		if cfg, err = n.loadUserData(userData); err != nil {
			return fmt.Errorf("invalid user data: %w", err)
		}
	}
	n.w.mu.Lock()
	defer n.w.mu.Unlock()
	if n.ctx.Err() == nil {
		n.config, n.m.saved, n.m.platform = cfg, cfg, platform
	}
	return n.ctx.Err()
}

func (n *node) loadUserData(data []byte) (config.Provider, error) {
	if bytes.HasPrefix(data, []byte{0x1f, 0x8b}) {
		packed, err := gzip.NewReader(bytes.NewReader(data))
		if err != nil {
			return nil, err
		}
		if data, err = io.ReadAll(packed); err != nil {
			return nil, err
		}
	}
	cfg, _, err := n.loadConfig(data)
	if errors.Is(err, errIncomplete) {
		return nil, nil
	}
	return cfg, err
}

var errIncomplete = errors.New("the applied machine configuration doesn't contain v1alpha1 config, did you mean to patch the machine config instead?") //nolint:staticcheck // Talos's words.

// loadConfig parses and validates as this node's version of Talos does. The result keeps the bytes it came from.
func (n *node) loadConfig(data []byte) (cfg config.Provider, warnings []string, err error) {
	if cfg, err = load(n.image.Version, data); err != nil {
		return nil, nil, err
	}
	if err := decodes(n.image.Version, cfg); err != nil {
		return nil, nil, err
	}
	if cfg.RawV1Alpha1() == nil {
		return nil, nil, errIncomplete
	}
	mode := validationMode{n.mode(), n.requiresInstall()}
	if warnings, err = cfg.Validate(mode); err != nil {
		return nil, nil, err
	}
	if mode.install {
		if _, err := n.installDisk(cfg); err != nil {
			return nil, nil, err
		}
	}
	images := map[string]string{"kubelet": cfg.Machine().Kubelet().Image()}
	if isControlPlane(cfg) {
		images["kube-apiserver"] = cfg.Cluster().APIServer().Image()
		images["kube-controller-manager"] = cfg.Cluster().ControllerManager().Image()
		images["kube-scheduler"] = cfg.Cluster().Scheduler().Image()
	}
	for name, image := range images {
		if err := n.supports(image); err != nil {
			return nil, nil, fmt.Errorf("%s image is not valid: %w", name, err)
		}
	}
	return cfg, warnings, nil
}

// decodes returns why a version of Talos cannot load a config, which may be nil.
func decodes(tag string, cfg config.Provider) error {
	if cfg == nil || atLeast(tag, "1.13.0") {
		return nil
	}
	since113 := []string{
		"KubeSpanConfig", "EnvironmentConfig", "ExternalVolumeConfig", "ImageVerificationConfig",
		"VRFConfig", "RoutingRuleConfig", "BlackholeRouteConfig", "TCPProbeConfig",
	}
	for _, document := range cfg.Documents() {
		if slices.Contains(since113, document.Kind()) {
			return fmt.Errorf("error decoding document: %q %q: not registered", document.Kind(), document.APIVersion())
		}
	}
	return nil
}

// supports stands in for machinery's RuntimeValidate, which would judge by the library's version and not the node's.
func (n *node) supports(image string) error {
	kubernetes, err := v1alpha1.KubernetesVersionFromImageRef(image)
	if err != nil {
		return err
	}
	talos, err := compatibility.ParseTalosVersion(&machineapi.VersionInfo{Tag: n.image.Version})
	if err != nil {
		return err
	}
	// The library lacks the range of 1.14, which is in Talos's compatibility/talos114.
	switch v := kubernetes.String(); {
	case !n.atLeast("1.14.0"):
	case !atLeast(v, "1.32.0"):
		return fmt.Errorf("version of Kubernetes %s is too old to be used with Talos %s", v, talos)
	case atLeast(v, "1.37.99"):
		return fmt.Errorf("version of Kubernetes %s is too new to be used with Talos %s", v, talos)
	default:
		return nil
	}
	return kubernetes.SupportedWith(talos)
}

func (n *node) atLeast(minimum string) bool { return atLeast(n.image.Version, minimum) }

func atLeast(tag, minimum string) bool {
	have, err := version.ParseGeneric(tag)
	return err == nil && have.AtLeast(version.MustParseGeneric(minimum))
}

func (n *node) mode() string {
	if n.image.Platform == "metal" {
		return "metal"
	}
	return "cloud"
}

type validationMode struct {
	name    string
	install bool
}

func (m validationMode) String() string        { return m.name }
func (m validationMode) RequiresInstall() bool { return m.install }
func (validationMode) InContainer() bool       { return false }

// extensionsOf maps the names of an image's extensions to their versions. The schematic is one of them.
func extensionsOf(image guest.Image) map[string]string {
	extensions := map[string]string{}
	for _, name := range image.Extensions {
		extensions[path.Base(name)] = image.Version
	}
	if image.Schematic != "" {
		extensions["schematic"] = image.Schematic
	}
	return extensions
}

// needsReboot returns nil if the change can be applied at once. Only the v1alpha1 document counts.
func needsReboot(current, next config.Provider) error {
	have, want := current.RawV1Alpha1(), next.RawV1Alpha1().DeepCopy()
	take := func(to, from any, fields ...string) {
		for _, field := range fields {
			reflect.ValueOf(to).Elem().FieldByName(field).Set(reflect.ValueOf(from).Elem().FieldByName(field))
		}
	}
	take(want, have, "ConfigDebug", "ClusterConfig")
	take(want.MachineConfig, have.MachineConfig,
		"MachineCA", "MachineAcceptedCAs", "MachineCertSANs", "MachineTime", "MachineInstall", "MachineNetwork", "MachineSysfs",
		"MachineSysctls", "MachineLogging", "MachineControlPlane", "MachineKubelet", "MachineKernel", "MachineRegistries", "MachinePods",
		"MachineSeccompProfiles", "MachineNodeLabels", "MachineNodeAnnotations", "MachineNodeTaints")
	if to, from := want.MachineConfig.MachineFeatures, have.MachineConfig.MachineFeatures; to != nil && from != nil {
		take(to, from, "KubernetesTalosAPIAccessConfig", "KubePrismSupport", "HostDNSSupport", "ImageCacheSupport", "FeatureNodeAddressSortAlgorithm")
	}
	if reflect.DeepEqual(have, want) {
		return nil
	}
	diff, err := configdiff.DiffConfigs(container.NewV1Alpha1(have), container.NewV1Alpha1(want))
	if err != nil {
		return fmt.Errorf("error calculating diff: %w", err)
	}
	return fmt.Errorf("this config change can't be applied in immediate mode\ndiff:\n%s", diff)
}
