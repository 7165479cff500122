package cloud

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/config/clouds"
	"go.yaml.in/yaml/v3"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

// ambientEntry returns what the openstack client would use here. AuthInfo is never nil.
// The files are not left to gophercloud, which keeps the CA's path to itself and quotes values in its errors.
func ambientEntry(name string) (entry clouds.Cloud, source string, err error) {
	env := os.Getenv
	entry = clouds.Cloud{AuthInfo: &clouds.AuthInfo{}}
	name = cmp.Or(name, env("OS_CLOUD"))
	if name == "" {
		entry.AuthInfo, source = authFromVariables(), "the environment (OS_*)"
	} else if source, err = readEntry(name, &entry); err != nil {
		return clouds.Cloud{AuthInfo: &clouds.AuthInfo{}, CACertFile: env("OS_CACERT")}, "", err
	}
	entry.RegionName = cmp.Or(entry.RegionName, env("OS_REGION_NAME"))
	entry.Interface = cmp.Or(entry.Interface, entry.EndpointType, env("OS_INTERFACE"), env("OS_ENDPOINT_TYPE"))
	entry.CACertFile = cmp.Or(entry.CACertFile, env("OS_CACERT"))
	if entry.ClientCertFile == "" {
		entry.ClientCertFile, entry.ClientKeyFile = env("OS_CERT"), env("OS_KEY")
	}
	return entry, source, nil
}

func authFromVariables() *clouds.AuthInfo {
	env := os.Getenv
	return &clouds.AuthInfo{
		AuthURL:                     env("OS_AUTH_URL"),
		Token:                       env("OS_TOKEN"),
		Username:                    env("OS_USERNAME"),
		UserID:                      env("OS_USER_ID"),
		Password:                    env("OS_PASSWORD"),
		ApplicationCredentialID:     env("OS_APPLICATION_CREDENTIAL_ID"),
		ApplicationCredentialName:   env("OS_APPLICATION_CREDENTIAL_NAME"),
		ApplicationCredentialSecret: env("OS_APPLICATION_CREDENTIAL_SECRET"),
		ProjectName:                 cmp.Or(env("OS_PROJECT_NAME"), env("OS_TENANT_NAME")),
		ProjectID:                   cmp.Or(env("OS_PROJECT_ID"), env("OS_TENANT_ID")),
		UserDomainName:              env("OS_USER_DOMAIN_NAME"),
		UserDomainID:                env("OS_USER_DOMAIN_ID"),
		ProjectDomainName:           env("OS_PROJECT_DOMAIN_NAME"),
		ProjectDomainID:             env("OS_PROJECT_DOMAIN_ID"),
		DomainName:                  env("OS_DOMAIN_NAME"),
		DomainID:                    env("OS_DOMAIN_ID"),
		DefaultDomain:               env("OS_DEFAULT_DOMAIN"),
		TrustID:                     env("OS_TRUST_ID"),
	}
}

// readEntry lays secure.yaml over clouds.yaml, and that over the profile of clouds-public.yaml that it names.
func readEntry(name string, entry *clouds.Cloud) (source string, err error) {
	dirs := []string{".", filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), expandHome("~/.config")), "openstack"), expandHome("~/.config/openstack"), "/etc/openstack"}
	dirs = slices.Compact(dirs)
	main, err := readCloudsFile(os.Getenv("OS_CLIENT_CONFIG_FILE"), "clouds", dirs)
	if err != nil {
		return "", err
	}
	if main.path == "" {
		return "", hint.With(fmt.Errorf("find cloud %q: there is no clouds.yaml in %s", name, strings.Join(dirs, ", ")), "download it from the cloud's dashboard, or name it with OS_CLIENT_CONFIG_FILE")
	}
	if _, ok := main.Clouds[name]; !ok {
		return "", hint.With(fmt.Errorf("find cloud %q: %s has no such entry", name, main.path), "set openstack.cloud or OS_CLOUD to one of its entries: %s", strings.Join(slices.Sorted(maps.Keys(main.Clouds)), ", "))
	}
	dirs = append([]string{filepath.Dir(main.path)}, dirs...)
	secure, err := readCloudsFile(os.Getenv("OS_CLIENT_SECURE_FILE"), "secure", dirs)
	if err != nil {
		return "", err
	}
	var own clouds.Cloud
	if err := main.decode(main.Clouds[name], &own); err != nil {
		return "", err
	}
	if profile := cmp.Or(own.Profile, own.Cloud); profile != "" {
		public, err := readCloudsFile("", "clouds-public", dirs)
		if err = cmp.Or(err, public.decode(public.Profiles[profile], entry)); err != nil {
			return "", err
		}
	}
	err = cmp.Or(main.decode(main.Clouds[name], entry), secure.decode(secure.Clouds[name], entry))
	entry.AuthInfo = cmp.Or(entry.AuthInfo, &clouds.AuthInfo{})
	// The dashboard's clouds.yaml leaves the password out.
	if keystoneURL(entry.AuthInfo.AuthURL) == keystoneURL(cmp.Or(os.Getenv("OS_AUTH_URL"), entry.AuthInfo.AuthURL)) {
		entry.AuthInfo.Password = cmp.Or(entry.AuthInfo.Password, os.Getenv("OS_PASSWORD"))
	}
	return fmt.Sprintf("cloud %q of %s", name, main.path), err
}

type cloudsFile struct {
	path     string
	Clouds   map[string]yaml.Node `yaml:"clouds"`
	Profiles map[string]yaml.Node `yaml:"public-clouds"`
}

// readCloudsFile reads the given path, or else the first file of that name. Its path is empty if there is none.
func readCloudsFile(given, name string, dirs []string) (cloudsFile, error) {
	paths := []string{given}
	if given == "" {
		paths = nil
		for _, dir := range dirs {
			paths = append(paths, filepath.Join(dir, name+".yaml"), filepath.Join(dir, name+".yml"))
		}
	}
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) && given == "" {
			continue
		}
		if err != nil {
			return cloudsFile{}, fmt.Errorf("read %s.yaml: %w", name, err)
		}
		file := cloudsFile{path: path}
		err = yaml.Unmarshal(content, &file)
		return file, file.malformed(err)
	}
	return cloudsFile{}, nil
}

func (f cloudsFile) decode(node yaml.Node, entry *clouds.Cloud) error {
	if node.IsZero() {
		return nil
	}
	return f.malformed(node.Decode(entry))
}

var lineNumber = regexp.MustCompile(`line \d+`)

// malformed keeps only the line of the parser's message, which may quote a password.
func (f cloudsFile) malformed(err error) error {
	if err == nil {
		return nil
	}
	return hint.With(fmt.Errorf("read %s: %s is malformed", f.path, cmp.Or(lineNumber.FindString(err.Error()), "it")), "check the indentation, and put passwords in quotes")
}

func expandHome(path string) string {
	rest, ok := strings.CutPrefix(path, "~/")
	if home, err := os.UserHomeDir(); ok && err == nil {
		return filepath.Join(home, rest)
	}
	return path
}
