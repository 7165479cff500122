package talos

import (
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strconv"

	"github.com/siderolabs/talos/pkg/machinery/config"
	"github.com/siderolabs/talos/pkg/machinery/nethelpers"
	configres "github.com/siderolabs/talos/pkg/machinery/resources/config"
	"github.com/siderolabs/talos/pkg/machinery/resources/hardware"
	"github.com/siderolabs/talos/pkg/machinery/resources/k8s"
	networkres "github.com/siderolabs/talos/pkg/machinery/resources/network"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	"github.com/siderolabs/talos/pkg/machinery/resources/secrets"

	"github.com/kubectl-pools/kubectl-pools/test/lab/kube"
)

// publishMachine stores what is fixed for a boot.
func (n *node) publishMachine() {
	version := runtime.NewVersion()
	*version.TypedSpec() = runtime.VersionSpec{Name: "Talos", Version: n.image.Version}
	n.put(version)

	system := hardware.NewSystemInformation(hardware.SystemInformationID)
	*system.TypedSpec() = hardware.SystemInformationSpec{Manufacturer: "QEMU", UUID: n.systemUUID(), WakeUpType: "Power Switch"}
	n.put(system)

	platform := runtime.NewPlatformMetadataSpec(runtime.NamespaceName, runtime.PlatformMetadataID)
	var told platformData
	n.w.locked(func() { told = n.m.platform })
	told.about.Platform, told.about.Hostname = n.image.Platform, told.hostname
	*platform.TypedSpec() = told.about
	n.put(platform)

	extensions := extensionsOf(n.image)
	for i, name := range slices.Sorted(maps.Keys(extensions)) {
		extension := runtime.NewExtensionStatus(runtime.NamespaceName, strconv.Itoa(i))
		spec := extension.TypedSpec()
		spec.Image, spec.Metadata.Name, spec.Metadata.Version = strconv.Itoa(i)+".sqsh", name, extensions[name]
		if name == "schematic" {
			spec.Metadata.ExtraInfo = n.image.SchematicText
		}
		n.put(extension)
	}
}

func (n *node) publishNetwork() {
	hostname := networkres.NewHostnameStatus(networkres.NamespaceName, networkres.HostnameID)
	*hostname.TypedSpec() = networkres.HostnameStatusSpec{Hostname: n.network.hostname, Domainname: n.network.domain}
	n.put(hostname)

	loopback := networkres.NewLinkStatus(networkres.NamespaceName, "lo")
	*loopback.TypedSpec() = networkres.LinkStatusSpec{Index: 1, Type: nethelpers.LinkLoopbck, MTU: 65536, LinkState: true}
	n.put(loopback)
	bond := networkres.NewLinkStatus(networkres.NamespaceName, "bond0") // The kernel makes it, wanted or not.
	*bond.TypedSpec() = networkres.LinkStatusSpec{Index: 2, Type: nethelpers.LinkEther, Kind: "bond", MTU: 1500, OperationalState: nethelpers.OperStateDown}
	n.put(bond)

	var all []netip.Prefix
	for i, link := range n.network.links {
		n.put(link.status(uint32(3 + i)))
		n.publishAddressSpecs(link)
		all = append(all, link.addresses...)
	}
	for id, list := range map[string][]netip.Prefix{
		networkres.NodeAddressDefaultID: all[:min(1, len(all))], networkres.NodeAddressCurrentID: all, networkres.NodeAddressRoutedID: all,
	} {
		addresses := networkres.NewNodeAddress(networkres.NamespaceName, id)
		addresses.TypedSpec().Addresses = list
		n.put(addresses)
	}
}

// publishAddressSpecs is for maintenance mode, whose only addresses are leases.
func (n *node) publishAddressSpecs(l *link) {
	if l.configured || !slices.Contains(l.addresses, l.lease) {
		return
	}
	spec := networkres.NewAddressSpec(networkres.NamespaceName, networkres.AddressID(l.name, l.lease))
	*spec.TypedSpec() = networkres.AddressSpecSpec{
		Address: l.lease, LinkName: l.name, Family: nethelpers.FamilyInet4, Scope: nethelpers.ScopeGlobal,
		Flags: nethelpers.AddressFlags(nethelpers.AddressPermanent), ConfigLayer: networkres.ConfigOperator,
	}
	n.put(spec)
}

func (l *link) status(index uint32) *networkres.LinkStatus {
	status := networkres.NewLinkStatus(networkres.NamespaceName, l.name)
	*status.TypedSpec() = networkres.LinkStatusSpec{
		Index: index, Alias: l.alias, Type: nethelpers.LinkEther, MTU: 1500, Driver: linkDriver, BusPath: l.bus,
		HardwareAddr: nethelpers.HardwareAddr(l.mac), PermanentAddr: nethelpers.HardwareAddr(l.mac), OperationalState: nethelpers.OperStateDown,
	}
	if spec := status.TypedSpec(); !l.down && !l.unplugged {
		spec.OperationalState, spec.LinkState = nethelpers.OperStateUp, true
	}
	return status
}

// publishConfigs stores the active and the saved config, which keep the bytes that were delivered.
func (n *node) publishConfigs() {
	n.publishing.Lock()
	defer n.publishing.Unlock()
	var active, saved config.Provider
	n.w.locked(func() { active, saved = n.config, n.m.saved })
	for id, cfg := range map[string]config.Provider{configres.ActiveID: active, configres.PersistentID: saved} {
		if cfg != nil {
			n.store(configres.NewMachineConfigWithID(cfg, id))
		}
	}
}

func (n *node) publishKubelet(cfg config.Provider) {
	machineType := configres.NewMachineType()
	machineType.SetMachineType(cfg.Machine().Type())
	n.put(machineType)

	kubelet := cfg.Machine().Kubelet()
	name := k8s.NewNodename(k8s.NamespaceName, k8s.NodenameID)
	*name.TypedSpec() = k8s.NodenameSpec{Nodename: n.network.nodename, SkipNodeRegistration: kubelet.SkipNodeRegistration()}
	n.put(name)

	args := []string{"--hostname-override=" + n.network.nodename, "--node-ip=" + n.network.kubeletAddress.String()}
	for flag, values := range kubelet.ExtraArgs() {
		for _, value := range values {
			args = append(args, "--"+flag+"="+value)
		}
	}
	slices.Sort(args)
	spec := k8s.NewKubeletSpec(k8s.NamespaceName, k8s.KubeletID)
	*spec.TypedSpec() = k8s.KubeletSpecSpec{Image: kubelet.Image(), Args: args, ExpectedNodename: n.network.nodename, Config: kubelet.ExtraConfig()}
	n.put(spec)
}

// publishComponents stores the configs of the control plane's static pods, and returns those pods.
func (n *node) publishComponents(cfg config.Provider) []kube.StaticPod {
	cluster, own := cfg.Cluster(), cfg.Machine().Controlplane()
	args := func(extra map[string][]string) map[string]k8s.ArgValues {
		converted := map[string]k8s.ArgValues{}
		for flag, values := range extra {
			converted[flag] = k8s.ArgValues{Values: values}
		}
		return converted
	}
	api, manager, scheduler := k8s.NewAPIServerConfig(), k8s.NewControllerManagerConfig(), k8s.NewSchedulerConfig()
	*api.TypedSpec() = k8s.APIServerConfigSpec{
		Image: cluster.APIServer().Image(), ControlPlaneEndpoint: cluster.Endpoint().String(), EtcdServers: []string{"https://localhost:2379"},
		LocalPort: cluster.LocalAPIServerPort(), ServiceCIDRs: cluster.Network().ServiceCIDRs(),
		ExtraArgs: args(cluster.APIServer().ExtraArgs()), EnvironmentVariables: cluster.APIServer().Env(),
	}
	*manager.TypedSpec() = k8s.ControllerManagerConfigSpec{
		Enabled: !own.ControllerManager().Disabled(), Image: cluster.ControllerManager().Image(),
		PodCIDRs: cluster.Network().PodCIDRs(), ServiceCIDRs: cluster.Network().ServiceCIDRs(),
		ExtraArgs: args(cluster.ControllerManager().ExtraArgs()), EnvironmentVariables: cluster.ControllerManager().Env(),
	}
	*scheduler.TypedSpec() = k8s.SchedulerConfigSpec{
		Enabled: !own.Scheduler().Disabled(), Image: cluster.Scheduler().Image(),
		ExtraArgs: args(cluster.Scheduler().ExtraArgs()), EnvironmentVariables: cluster.Scheduler().Env(), Config: cluster.Scheduler().Config(),
	}
	pods := []kube.StaticPod{{Name: k8s.APIServerID, Image: api.TypedSpec().Image, ConfigVersion: n.put(api)}}
	if version := n.put(manager); manager.TypedSpec().Enabled {
		pods = append(pods, kube.StaticPod{Name: k8s.ControllerManagerID, Image: manager.TypedSpec().Image, ConfigVersion: version})
	}
	if version := n.put(scheduler); scheduler.TypedSpec().Enabled {
		pods = append(pods, kube.StaticPod{Name: k8s.SchedulerID, Image: scheduler.TypedSpec().Image, ConfigVersion: version})
	}

	admission, audit := k8s.NewAdmissionControlConfig(), k8s.NewAuditPolicyConfig()
	for _, plugin := range cluster.APIServer().AdmissionControl() {
		admission.TypedSpec().Config = append(admission.TypedSpec().Config, k8s.AdmissionPluginSpec{Name: plugin.Name(), Configuration: plugin.Configuration()})
	}
	audit.TypedSpec().Config = cluster.APIServer().AuditPolicy()
	files := k8s.NewConfigStatus(k8s.ControlPlaneNamespaceName, k8s.ConfigStatusStaticPodID)
	*files.TypedSpec() = k8s.ConfigStatusSpec{Ready: true, Version: n.put(admission) + n.put(audit) + n.put(scheduler)}
	keys := k8s.NewSecretsStatus(k8s.ControlPlaneNamespaceName, k8s.StaticPodSecretsStaticPodID)
	root := secrets.NewKubernetesRoot(secrets.KubernetesRootID)
	*root.TypedSpec() = secrets.KubernetesRootSpec{
		Endpoint: &url.URL{}, LocalEndpoint: &url.URL{}, IssuingCA: cluster.IssuingCA(), AcceptedCAs: cluster.AcceptedCAs(), AggregatorCA: cluster.AggregatorCA(), ServiceAccount: cluster.ServiceAccount(),
	}
	*keys.TypedSpec() = k8s.SecretsStatusSpec{Ready: true, Version: n.put(root)}
	n.put(files)
	n.put(keys)
	pods[0].ConfigFileVersion = files.TypedSpec().Version
	for i := range pods {
		pods[i].SecretsVersion = keys.TypedSpec().Version
	}
	return pods
}

func (n *node) publishManifests(manifests kube.Manifests) {
	for id, objects := range manifests {
		manifest := k8s.NewManifest(k8s.ControlPlaneNamespaceName, id)
		for _, object := range objects {
			manifest.TypedSpec().Items = append(manifest.TypedSpec().Items, k8s.SingleManifest{Object: object.DeepCopy().Object})
		}
		n.put(manifest)
	}
	n.prune(k8s.NewManifest(k8s.ControlPlaneNamespaceName, "").Metadata(), func(id string) bool {
		_, wanted := manifests[id]
		return wanted
	})
}
