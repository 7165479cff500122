package aws

import (
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

// The architectures, as Talos and Kubernetes spell them.
const (
	amd64 = "amd64"
	arm64 = "arm64"
)

// ec2Arch is EC2's word for each.
var ec2Arch = map[string]string{amd64: "x86_64", arm64: "arm64"}

// archOf returns "" for a type that Talos does not run on, such as a Mac. One that is not known passes for amd64.
func archOf(t types.InstanceTypeInfo) string {
	switch {
	case t.ProcessorInfo == nil || slices.Contains(t.ProcessorInfo.SupportedArchitectures, types.ArchitectureTypeX8664):
		return amd64
	case slices.Contains(t.ProcessorInfo.SupportedArchitectures, types.ArchitectureTypeArm64):
		return arm64
	}
	return ""
}

// sizeOf leaves the disk to the pool, and counts only the GPUs that Kubernetes knows as nvidia.com/gpu.
func sizeOf(t types.InstanceTypeInfo) cluster.Size {
	size := cluster.Size{Flavor: string(t.InstanceType), Arch: archOf(t)}
	if t.VCpuInfo != nil && t.MemoryInfo != nil {
		size.Cores, size.Memory = int(aws.ToInt32(t.VCpuInfo.DefaultVCpus)), api.GiB(aws.ToInt64(t.MemoryInfo.SizeInMiB)/1024)
	}
	if t.GpuInfo != nil {
		for _, gpu := range t.GpuInfo.Gpus {
			if aws.ToString(gpu.Manufacturer) == "NVIDIA" {
				size.GPUs += int(aws.ToInt32(gpu.Count))
			}
		}
	}
	return size
}
