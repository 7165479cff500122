package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The entries of a lab's directory.
const (
	logFile         = "lab.log"
	daemonFile      = "daemon.json"
	descriptionFile = "lab.json"
	envFile         = "env"
	caFile          = "proxmox-ca.pem"
	openStackCAFile = "openstack-ca.pem"
	cloudsFile      = "clouds.yaml"
	kubeconfigFile  = "kubeconfig"
	talosconfigFile = "talosconfig"
	ageKeyFile      = "age.key"
	cacheDir        = "cache"
	commandsDir     = "commands"
	worldDir        = "world"
	repoDir         = "repo"
	remoteDir       = "remote.git"
)

// entries are what a failed up removes again. The log stays.
var entries = []string{daemonFile, descriptionFile, envFile, caFile, openStackCAFile, cloudsFile, kubeconfigFile, talosconfigFile, ageKeyFile, cacheDir, commandsDir, worldDir, repoDir, remoteDir}

// A labDir is the absolute path of a lab's directory.
type labDir string

func newLabDir(path string) (labDir, error) {
	if path == "" {
		return "", errors.New("the lab's directory is an empty string")
	}
	abs, err := filepath.Abs(path)
	return labDir(abs), err
}

func (d labDir) path(entry string) string { return filepath.Join(string(d), entry) }

func (d labDir) writeJSON(entry string, value any) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(d.path(entry), append(data, '\n'), 0o600)
}

func (d labDir) readJSON(entry string, value any) error {
	data, err := os.ReadFile(d.path(entry))
	if errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("there is no lab in %s\nhint: start one with pools-lab up", d)
	}
	if err != nil {
		return err
	}
	return json.Unmarshal(data, value)
}

// A description is lab.json: what it takes to talk to a lab by hand.
type description struct {
	Provider    string `json:"provider"`
	ProxmoxURL  string `json:"proxmox_url"`
	CAFile      string `json:"ca_file"`
	TokenID     string `json:"token_id"`
	TokenSecret string `json:"token_secret"`
	AuthURL     string `json:"auth_url,omitempty"`
	CloudsFile  string `json:"clouds_file,omitempty"`
	FactoryURL  string `json:"factory_url"`
	CIDR        string `json:"cidr"`
	VIP         string `json:"vip"`
	// Metal holds by name the addresses that DHCP gives the bare machines.
	Metal map[string]string `json:"metal,omitempty"`
	// AWS is set on that provider, where VIP is empty.
	AWS *awsAccount `json:"aws,omitempty"`
	// Env is what the file env sets. Its PATH goes before the user's.
	Env map[string]string `json:"env"`
}

// binDir holds this program, the plugin and the folder of tools.
func binDir() (string, error) {
	self, err := os.Executable()
	return filepath.Dir(self), err
}

func (d labDir) env(bin string) map[string]string {
	return map[string]string{
		"KUBECONFIG":                d.path(kubeconfigFile),
		"KUBECACHEDIR":              d.path(cacheDir),
		"TALOSCONFIG":               d.path(talosconfigFile),
		"SOPS_AGE_KEY_FILE":         d.path(ageKeyFile),
		"AWS_EC2_METADATA_DISABLED": "true",
		"PATH":                      bin + ":" + filepath.Join(bin, "tools") + ":" + d.path(commandsDir),
		// The user's own value would turn every command, destroy too, on their real cluster.
		"KUBECTL_POOLS_DIR": "",
	}
}

func shellScript(env map[string]string) []byte {
	var script []byte
	for _, name := range slices.Sorted(maps.Keys(env)) {
		value := shellQuote(env[name])
		if name == "PATH" {
			value += `"${PATH:+:$PATH}"`
		}
		script = fmt.Appendf(script, "export %s=%s\n", name, value)
	}
	return script
}

func shellQuote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
