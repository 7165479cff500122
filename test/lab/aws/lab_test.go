package aws_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/kubectl-pools/kubectl-pools/test/lab/labtest"
)

type account struct {
	*labtest.Lab
	t *testing.T
}

func (a account) must(err error) {
	a.t.Helper()
	if err != nil {
		a.t.Fatal(err)
	}
}

// send returns the answer's body, which must contain want.
func (a account) send(service, method, path, body, want string) string {
	a.t.Helper()
	request, err := http.NewRequestWithContext(a.t.Context(), method, a.AWS.URL+path, strings.NewReader(body))
	a.must(err)
	if service == "ec2" {
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	request.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=lab/20250101/"+a.AWS.Region+"/"+service+"/aws4_request, SignedHeaders=host, Signature=0")
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	a.must(err)
	answer, err := io.ReadAll(response.Body)
	a.must(err)
	a.must(response.Body.Close())
	if !strings.Contains(string(answer), want) {
		a.t.Fatalf("%.200s: got %s\nwant %s", body, answer, want)
	}
	return string(answer)
}

func (a account) ec2(query, want string) string {
	a.t.Helper()
	return a.send("ec2", http.MethodPost, "/", "Version=2016-11-15&Action="+strings.ReplaceAll(query, "+", "%2B"), want)
}

func (a account) run(name string) string {
	return "RunInstances&MinCount=1&MaxCount=1&InstanceType=t3.medium&ImageId=" + a.AWS.AMIs["v1.12.6"] + "&SubnetId=" + a.AWS.Subnets[1] +
		"&ClientToken=" + name + "&TagSpecification.1.ResourceType=instance&TagSpecification.1.Tag.1.Key=Name&TagSpecification.1.Tag.1.Value=" + name
}

// talosctl tries until the output has want.
func (a account) talosctl(want string, args ...string) {
	a.t.Helper()
	var output []byte
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		cmd := exec.CommandContext(a.t.Context(), "../../../bin/tools/talosctl", args...)
		cmd.Env = append(os.Environ(), a.Env()...)
		if output, _ = cmd.CombinedOutput(); strings.Contains(string(output), want) {
			return
		}
	}
	a.t.Fatalf("talosctl %q: got %s\nwant %s", args, output, want)
}

func element(name, answer string) string {
	return regexp.MustCompile("<" + name + ">([^<]*)").FindStringSubmatch(answer)[1]
}

func TestAccount(t *testing.T) {
	labtest.SkipIfShort(t)
	a := account{labtest.Start(t, "--provider", "aws", "--repo=false", "--boot-time", "0s"), t}
	a.ec2("DescribeImages&Owner.1=540036508848&Filter.1.Name=name&Filter.1.Value.1=talos-v1.13.9-eu-west-1-amd64", a.AWS.AMIs["v1.13.9"])
	a.send("s3", http.MethodPut, "/backups", "<CreateBucketConfiguration><LocationConstraint>eu-west-1</LocationConstraint></CreateBucketConfiguration>", "")
	a.send("s3", http.MethodPut, "/backups/one", "snapshot", "")
	a.send("s3", http.MethodGet, "/backups/one", "", "snapshot")

	dir := t.TempDir()
	a.talosctl("worker.yaml", "gen", "config", "lab", "https://127.0.0.1:1", "--output", dir, "--with-docs=false", "--with-examples=false", "--kubernetes-version", "1.34.3")
	config, err := os.ReadFile(filepath.Join(dir, "controlplane.yaml"))
	a.must(err)
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err = packer.Write(config)
	a.must(err)
	a.must(packer.Close())
	launch := a.run("one") + "&KeyName=lab&IamInstanceProfile.Name=lab-nodes&UserData=" + base64.StdEncoding.EncodeToString(packed.Bytes())
	answer := a.ec2(launch, "<instanceId>")
	id, address := element("instanceId", answer), element("privateIpAddress", answer)
	get := func(resource, want string) {
		t.Helper()
		a.talosctl(want, "--talosconfig", filepath.Join(dir, "talosconfig"), "-e", address, "-n", address, "get", resource, "-o", "yaml")
	}
	get("platformmetadata", "aws:///eu-west-1b/"+id)
	get("systeminformation", "uuid: ec2")
	get("extensions", "10e276a06c1f86b182757a962258ac00655d3425e5957f617bdc82f06894e39b")

	a.ec2(launch, id)
	a.ec2(a.run("one"), "IdempotentParameterMismatch")
	a.ec2(a.run("big")+"&UserData="+base64.StdEncoding.EncodeToString(make([]byte, 16385)), "limited to 16384")
	a.ec2(a.run("public")+"&NetworkInterface.1.AssociatePublicIpAddress=true", "no public address")
	a.ec2(a.run("keyless")+"&KeyName=none", "InvalidKeyPair.NotFound")
	if seen := a.Inspect(); len(seen.Machines) != 1 || seen.Machines[0].Name != "one" || seen.Requests.Reads != 1 || seen.Requests.Writes != 6 {
		t.Fatalf("%+v", seen)
	}

	a.Fault("power-off", "one")
	a.ec2("DescribeInstances", "<name>stopped</name>")
	get("version", "refused")
	a.ec2("StartInstances&InstanceId.1="+id, id)
	get("version", "v1.12.6")
	a.ec2("TerminateInstances&InstanceId.1="+id, id)
	get("version", "refused")
	a.ec2(launch, "IdempotentInstanceTerminated")
	a.ec2("StartInstances&InstanceId.1="+id, "IncorrectInstanceState")

	a.Fault("no-capacity")
	a.ec2(a.run("two"), "InsufficientInstanceCapacity")
	a.Fault("throttle", "100")
	a.ec2("DescribeInstances", "RequestLimitExceeded")
	a.Fault("clear")
	a.Fault("stale-listings", "1h")
	second := element("instanceId", a.ec2(a.run("two"), "<instanceId>"))
	a.ec2("DescribeInstances&InstanceId.1="+second, "InvalidInstanceID.NotFound")
	if strings.Contains(a.ec2("DescribeInstances", id), second) {
		t.Error("a stale listing has the new instance")
	}
	a.Fault("clear")
	a.ec2("DescribeInstances", second)
	a.Fault("delete-vm", "two")

	a.Fault("foreign-vm", "theirs")
	a.ExpectViolation("the foreign instance theirs was changed: StopInstances")
	a.ec2("StopInstances&InstanceId.1="+a.Inspect().Machines[0].ID, "stopping")
}
