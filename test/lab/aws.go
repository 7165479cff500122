package main

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/test/lab/aws"
)

type amazon struct{ *aws.Cloud }

// An awsAccount is the part aws of lab.json.
type awsAccount struct {
	// URL serves all of moto's services, S3 too.
	URL string `json:"url"`
	aws.Account
}

func startAWS(ctx context.Context, l *lab, about *description) (hypervisor, error) {
	bin, err := binDir()
	if err != nil {
		return nil, err
	}
	if err := postSchematic(about.FactoryURL, aws.Schematic); err != nil {
		return nil, err
	}
	listener, err := l.listen()
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(l.dir.path(worldDir), "aws")
	cloud, err := aws.Start(ctx, aws.Options{
		Dir: dir, Moto: filepath.Join(bin, "tools", "moto_server"), Net: l.net, World: l.world, Listener: listener,
		Latency: l.Latency, Violation: l.violate, Write: l.gate.write,
	})
	if err != nil {
		return nil, err
	}
	about.VIP, about.AWS = "", &awsAccount{"http://" + listener.Addr().String(), cloud.Account}
	empty := filepath.Join(dir, "empty")
	maps.Copy(about.Env, map[string]string{
		"AWS_ENDPOINT_URL": about.AWS.URL, "AWS_REGION": aws.Region, "AWS_ACCESS_KEY_ID": "lab", "AWS_SECRET_ACCESS_KEY": "lab-secret-access-key",
		"AWS_CONFIG_FILE": empty, "AWS_SHARED_CREDENTIALS_FILE": empty,
		// The user's own values of these would lead out of the lab.
		"AWS_ENDPOINT_URL_EC2": about.AWS.URL, "AWS_ENDPOINT_URL_S3": about.AWS.URL, "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "false", "AWS_SESSION_TOKEN": "",
		"AWS_ENDPOINT_URL_ELASTIC_LOAD_BALANCING_V2": about.AWS.URL,
	})
	return amazon{cloud}, os.WriteFile(empty, nil, 0o600)
}

// postSchematic tells the lab's factory of a schematic that the public one knows.
func postSchematic(factoryURL, schematic string) error {
	response, err := http.Post(factoryURL+"/schematics", "application/yaml", strings.NewReader(schematic))
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusCreated {
		err = fmt.Errorf("the factory refuses the schematic of the official AMIs: %s", response.Status)
	}
	_ = response.Body.Close()
	return err
}

func (a amazon) Inspect(seen *inspection) error {
	seen.Requests.Reads, seen.Requests.Writes = a.Requests()
	instances, err := a.Instances()
	if err != nil {
		return err
	}
	for _, i := range instances {
		seen.Machines = append(seen.Machines, machine{Name: i.Name, ID: i.ID, Host: i.Zone, Running: i.Running, Config: i.Config})
	}
	seen.Volumes = []string{}
	seen.Disks, err = a.Volumes()
	return err
}

func throttle(a amazon, args []string) error {
	percent, err := parsePercent(args[0])
	if err == nil {
		a.Throttle(percent)
	}
	return err
}

func awsRepo(about description, _ settings) (providerRepo, error) {
	subnet := "subnet_id: " + about.AWS.Subnets[0]
	return providerRepo{
		section: "aws:\n  region: " + aws.Region + "\n",
		small:   []string{"instance_type: t3.medium", subnet, "disk: 20"},
		large:   []string{"instance_type: g4dn.xlarge", subnet, "disk: 20"},
		files:   map[string][]byte{},
	}, nil
}
