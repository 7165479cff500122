package cluster

// A Removal is what one minor version of Kubernetes has removed. A component that is given one of its flags,
// feature gates, admission plugins or group versions does not start.
type Removal struct {
	Minor int
	// Flags are by component.
	Flags            map[string][]string
	FeatureGates     []string
	AdmissionPlugins []string
	// GroupVersions are those that --runtime-config may no longer name.
	GroupVersions []string
	// Resources are no longer served, and have the form RESOURCE.VERSION.GROUP.
	Resources []string
}

// Removals covers the versions that Talos 1.12 and 1.13 run. Each entry is the difference between two releases of
// k8s.io/kubernetes: in the flags under cmd, the feature gates, plugin/pkg/admission, pkg/apis and api/discovery.
var Removals = []Removal{
	{
		Minor: 31,
		Flags: map[string][]string{
			"kube-controller-manager": {
				"horizontal-pod-autoscaler-downscale-delay", "horizontal-pod-autoscaler-upscale-delay", "volume-host-allow-local-loopback",
				"volume-host-cidr-denylist",
			},
			"kube-proxy": {"proxy-port-range"},
			"kubelet":    {"iptables-drop-bit", "iptables-masquerade-bit", "keep-terminated-pod-volumes"},
		},
		FeatureGates: []string{
			"APIPriorityAndFairness", "CSIMigrationRBD", "CSINodeExpandSecret", "ConsistentHTTPGetHandlers",
			"CustomResourceValidationExpressions", "DefaultHostNetworkHostPortsInPodTemplates", "InTreePluginAWSUnregister",
			"InTreePluginAzureDiskUnregister", "InTreePluginAzureFileUnregister", "InTreePluginGCEUnregister",
			"InTreePluginOpenStackUnregister", "InTreePluginRBDUnregister", "InTreePluginvSphereUnregister", "JobReadyPods",
			"ReadWriteOncePod", "ServiceNodePortStaticSubrange", "SkipReadOnlyValidationGCE",
		},
		AdmissionPlugins: []string{"PersistentVolumeLabel"},
		GroupVersions:    []string{"resource.k8s.io/v1alpha2"},
		Resources: []string{
			"ipaddresses.v1alpha1.networking.k8s.io", "podschedulingcontexts.v1alpha2.resource.k8s.io",
			"resourceclaimparameters.v1alpha2.resource.k8s.io", "resourceclaims.v1alpha2.resource.k8s.io",
			"resourceclaimtemplates.v1alpha2.resource.k8s.io", "resourceclasses.v1alpha2.resource.k8s.io",
			"resourceclassparameters.v1alpha2.resource.k8s.io", "resourceslices.v1alpha2.resource.k8s.io",
			"servicecidrs.v1alpha1.networking.k8s.io",
		},
	},
	{
		Minor: 32,
		FeatureGates: []string{
			"CloudDualStackNodeIPs", "DRAControlPlaneController", "HPAContainerMetrics", "KMSv2", "KMSv2KDF",
			"LegacyServiceAccountTokenCleanUp", "MinDomainsInPodTopologySpread", "NewVolumeManagerReconstruction",
			"NodeOutOfServiceVolumeDetach", "PodHostIPs", "ServerSideApply", "ServerSideFieldValidation", "StableLoadBalancerNodeSet",
			"ValidatingAdmissionPolicy", "ZeroLimitedNominalConcurrencyShares",
		},
		GroupVersions: []string{"coordination.k8s.io/v1alpha1"},
		Resources: []string{
			"flowschemas.v1beta3.flowcontrol.apiserver.k8s.io", "leasecandidates.v1alpha1.coordination.k8s.io",
			"podschedulingcontexts.v1alpha3.resource.k8s.io", "prioritylevelconfigurations.v1beta3.flowcontrol.apiserver.k8s.io",
			"validatingadmissionpolicies.v1alpha1.admissionregistration.k8s.io",
			"validatingadmissionpolicybindings.v1alpha1.admissionregistration.k8s.io",
		},
	},
	{
		Minor: 33,
		Flags: map[string][]string{
			"kube-apiserver": {"cloud-config", "cloud-provider"},
		},
		FeatureGates: []string{
			"APIListChunking", "AdmissionWebhookMatchConditions", "AggregatedDiscoveryEndpoint", "AppArmor", "AppArmorFields",
			"CPUManager", "DisableCloudProviders", "DisableKubeletCloudCredentialProviders", "EfficientWatchResumption",
			"JobPodFailurePolicy", "KubeProxyDrainingTerminatingNodes", "PDBUnhealthyPodEvictionPolicy",
			"PersistentVolumeLastPhaseTransitionTime", "RemainingItemCount", "VolumeCapacityPriority", "WatchBookmark",
		},
	},
	{
		Minor: 34,
		Flags: map[string][]string{
			"kubelet": {"cloud-config", "register-schedulable"},
		},
		FeatureGates: []string{
			"DevicePluginCDIDevices", "ElasticIndexedJob", "LegacySidecarContainers", "PodDisruptionConditions",
			"StatefulSetStartOrdinal",
		},
		GroupVersions: []string{"networking.k8s.io/v1alpha1"},
		Resources: []string{
			"deviceclasses.v1alpha3.resource.k8s.io", "resourceclaims.v1alpha3.resource.k8s.io",
			"resourceclaimtemplates.v1alpha3.resource.k8s.io", "resourceslices.v1alpha3.resource.k8s.io",
			"validatingadmissionpolicies.v1beta1.admissionregistration.k8s.io",
			"validatingadmissionpolicybindings.v1beta1.admissionregistration.k8s.io",
		},
	},
	{
		Minor: 35,
		Flags: map[string][]string{
			"kubelet": {"pod-infra-container-image"},
		},
		FeatureGates: []string{
			"AllowServiceLBStatusOnNonLB", "ComponentSLIs", "CronJobsScheduledAnnotation", "LoadBalancerIPMode", "PodIndexLabel",
			"ProbeHostPodSecurityStandards", "SizeMemoryBackedVolumes", "StatefulSetAutoDeletePVC", "StrictCostEnforcementForVAP",
			"StrictCostEnforcementForWebhooks", "UserNamespacesPodSecurityStandards",
		},
		GroupVersions: []string{"storagemigration.k8s.io/v1alpha1"},
		Resources: []string{
			"podcertificaterequests.v1alpha1.certificates.k8s.io", "storageversionmigrations.v1alpha1.storagemigration.k8s.io",
			"volumeattributesclasses.v1alpha1.storage.k8s.io",
		},
	},
	{
		Minor: 36,
		FeatureGates: []string{
			"CSIMigrationPortworx", "HonorPVReclaimPolicy", "InPlacePodVerticalScalingAllocatedStatus", "InTreePluginPortworxUnregister",
			"MemoryManager", "ServiceTrafficDistribution", "StructuredAuthorizationConfiguration", "TopologyAwareHints",
			"WatchFromStorageWithoutResourceVersion",
		},
		GroupVersions: []string{"autoscaling/v2beta1", "autoscaling/v2beta2", "scheduling.k8s.io/v1alpha1"},
		Resources:     []string{"workloads.v1alpha1.scheduling.k8s.io"},
	},
}
