// Package awsnodepool imports the AWSNodePool objects of GKE on AWS.
package awsnodepool

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/importer/convert"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/importer/kube"
)

// Format reads AWSNodePools, each of which becomes a pool of workers.
func Format() convert.Format {
	return convert.Format{Name: "AWSNodePool", Convert: convertFiles, Recognises: func(f *convert.File) bool {
		return slices.ContainsFunc(kube.Objects(f), isPool)
	}}
}

func isPool(v convert.Value) bool { return v.Get("kind").Peek() == "AWSNodePool" }

func convertFiles(d *convert.Draft, files []*convert.File) error {
	d.Provider = cmp.Or(d.Provider, "aws")
	if d.Provider != "aws" {
		return hint.With(fmt.Errorf("import an AWSNodePool: its keys do not apply to %s", d.Provider), "import it into a cluster on AWS")
	}
	var pools []convert.Value
	for _, object := range kube.Objects(files...) {
		if isPool(object) {
			pools = append(pools, object)
		} else {
			kube.LeaveOut(object, "it is not an AWSNodePool")
		}
	}
	d.Set(shared(pools, "clusterName"), "name")
	versions := make([]any, len(pools))
	for i, object := range pools {
		if v := object.Get("spec", "version"); v.Exists() {
			versions[i] = kube.Version(v)
		}
	}
	newest := newestOf(versions)
	d.Set(newest, "kubernetes", "version")
	d.Set(shared(pools, "region"), "aws", "region")
	for i, object := range pools {
		kube.Name(object)
		p := kube.Pool{Draft: d, Path: []string{"workers", kube.PoolName(d, object.Get("metadata", "name"))}}
		size(p, object.Get("spec"))
		machine(p, object.Get("spec"))
		node(p, object.Get("spec"))
		// A placeholder for the cluster's version stands for all pools.
		if _, known := newest.(string); known && versions[i] != newest {
			p.Set(versions[i], "kubernetes_version")
		}
	}
	return nil
}

// shared returns a field on which all pools must agree.
func shared(pools []convert.Value, field string) (first string) {
	for _, object := range pools {
		v := object.Get("spec", field)
		text := v.Text()
		first = cmp.Or(first, text)
		if text != "" && text != first {
			v.Fail("another pool has %q; import the pools of one cluster at a time", first)
		}
	}
	return first
}

// newestOf returns the highest version, or a placeholder if there are only such.
func newestOf(versions []any) (newest any) {
	for _, v := range versions {
		text, known := v.(string)
		best, found := newest.(string)
		if newest == nil || known && (!found || version.MustParseGeneric(best).LessThan(version.MustParseGeneric(text))) {
			newest = v
		}
	}
	return newest
}

func size(p kube.Pool, spec convert.Value) {
	low, high := spec.Get("minNodeCount"), spec.Get("maxNodeCount")
	least, most := low.Int(), high.Int()
	switch {
	case !low.Exists() || !high.Exists():
		spec.Fail("a pool needs both minNodeCount and maxNodeCount")
	case most < least:
		high.Fail("it is below minNodeCount")
	case most > least:
		p.Set(least, "count")
		p.Set(least, "autoscaling", "min")
		p.Set(most, "autoscaling", "max")
		high.Note("the pool grows only with `kubectl pools watch` and cluster-autoscaler")
	default:
		p.Set(least, "count")
	}
}

func machine(p kube.Pool, spec convert.Value) {
	p.Set(spec.Get("instanceType").Text(), "instance_type")
	// GKE's manual spells it both ways.
	subnet, other := spec.Get("subnetID").Text(), spec.Get("subnetId").Text()
	if subnet != "" && other != "" && subnet != other {
		spec.Get("subnetId").Fail("it differs from subnetID; keep one")
	}
	p.Set(cmp.Or(subnet, other), "subnet_id")
	p.Set(spec.Get("securityGroupIDs").Texts(), "security_group_ids")
	p.Set(spec.Get("keyName").Text(), "key_name")
	p.Set(spec.Get("iamInstanceProfile").Text(), "iam_instance_profile")

	volume := spec.Get("rootVolume")
	p.SetDisk(volume.Get("sizeGiB"), volume.Get("sizeGiB").Int())
	kind := cmp.Or(strings.ToLower(volume.Get("volumeType").Text()), "gp2")
	p.Set(kind, "volume", "type")
	if iops := volume.Get("iops"); kind == "gp2" {
		iops.Drop("a gp2 volume takes none")
	} else if n := iops.Int(); n != 0 {
		p.Set(n, "volume", "iops")
	}
	p.Set(volume.Get("kmsKeyARN").Text(), "volume", "kms_key")
	p.Set(spec.Get("tags").TextMap(), "cloud_tags")
}

func node(p kube.Pool, spec convert.Value) {
	if n := spec.Get("maxPodsPerNode").Int(); n != 0 {
		p.Set(n, "max_pods")
	}
	p.Set(spec.Get("labels").TextMap(), "tags")
	p.Set(kube.Taints(spec.Get("taints")), "taints")
	if v := spec.Get("proxySecretName"); v.Text() != "" {
		p.Set(v.Text(), "proxy")
		v.Note("only the name is kept; store the address with `kubectl pools secrets set proxies.%s.https_proxy`", v.Text())
	}
}
