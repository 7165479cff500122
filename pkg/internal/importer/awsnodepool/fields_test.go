package awsnodepool

import "testing"

func pool(name, fields string) string {
	return "{kind: AWSNodePool, metadata: {name: " + name + "}, spec: {" + fields + "}}"
}

const one = "minNodeCount: 1, maxNodeCount: 1, "

func TestEveryField(t *testing.T) {
	for field, c := range map[string][]string{
		"clusterName":           {one + "clusterName: shop", "name: shop"},
		"region":                {one + "region: us-east-1", "aws: region: us-east-1"},
		"version":               {one + "version: 1.33.1-gke.2100", "kubernetes: version: v1.33.1 ", "!kubernetes_version"},
		"version/old":           {one + "version: 1.25.5-gke.2100", "version: CHANGE-ME", "1.25.5 is too old for Talos"},
		"minNodeCount":          {"minNodeCount: 3, maxNodeCount: 3", "count: 3", "!autoscaling"},
		"maxNodeCount":          {"minNodeCount: 0, maxNodeCount: 3", "count: 0 autoscaling: min: 0 max: 3"},
		"maxPodsPerNode":        {one + "maxPodsPerNode: 100", "max_pods: 100"},
		"instanceType":          {one + "instanceType: m5.large", "instance_type: m5.large"},
		"keyName":               {one + "keyName: ops", "key_name: ops"},
		"securityGroupIDs":      {one + "securityGroupIDs: [sg-1]", "security_group_ids: - sg-1"},
		"iamInstanceProfile":    {one + "iamInstanceProfile: nodes", "iam_instance_profile: nodes"},
		"proxySecretName":       {one + "proxySecretName: office", "proxy: office", "proxies.office.https_proxy"},
		"subnetId":              {one + "subnetId: subnet-1", "subnet_id: subnet-1"},
		"subnetID":              {one + "subnetID: subnet-1", "subnet_id: subnet-1"},
		"labels":                {one + "labels: {a: true}", ` tags: a: "true"`},
		"taints":                {one + "taints: [{key: a, value: b, effect: NOSCHEDULE}, {key: c, effect: no_execute}]", "- a=b:NoSchedule - c:NoExecute"},
		"tags":                  {one + "tags: {Team: A}", "cloud_tags: Team: A"},
		"rootVolume.sizeGiB":    {one + "rootVolume: {sizeGiB: 30}", "disk: 30 volume: type: gp2"},
		"rootVolume.volumeType": {one + "rootVolume: {volumeType: GP3, iops: 5000}", "type: gp3 iops: 5000"},
		"rootVolume.iops":       {one + "rootVolume: {iops: 5000}", "iops: dropped: a gp2 volume", "!5000"},
		"rootVolume.kmsKeyARN":  {one + "rootVolume: {kmsKeyARN: 'arn:aws:kms:r:1:key/a'}", "kms_key: arn:aws:kms:r:1:key/a"},
	} {
		t.Run(field, func(t *testing.T) {
			importer("").Try(t, pool("web", c[0])).Expect(t, append(c[1:], "!error: ", "!import does not read")...)
		})
	}
}

func TestAnOldPoolBesideANewOne(t *testing.T) {
	got := importer("").Try(t, pool("old", one+"version: 1.25.5-gke.1"), pool("new", one+"version: 1.33.1-gke.1"))
	got.Expect(t, "kubernetes: version: v1.33.1", "kubernetes_version: CHANGE-ME")
}

func TestMistakes(t *testing.T) {
	for want, sources := range map[string][]string{
		`clusterName: another pool has "a"`: {pool("a", one+"clusterName: a"), pool("b", one+"clusterName: b")},
		`region: another pool has "a"`:      {pool("a", one+"region: a"), pool("b", one+"region: b")},
		"another pool is named":             {pool("a", one), pool("a", one)},
		"needs both":                        {pool("a", "minNodeCount: 1")},
		"below minNodeCount":                {pool("a", "minNodeCount: 2, maxNodeCount: 1")},
		"differs from subnetID":             {pool("a", one+"subnetID: a, subnetId: b")},
	} {
		importer("").Try(t, sources...).Expect(t, "error: ", want)
	}
	importer("proxmox").Try(t, pool("a", one)).Expect(t, "error: ", "do not apply to proxmox")
}
