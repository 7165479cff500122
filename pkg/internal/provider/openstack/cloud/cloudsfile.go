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
	"runtime"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

// A value is a part of clouds.yaml. Its text is as it was written, so that an id of digits keeps its zeros.
type value struct {
	text  string
	items []value
	keys  map[string]value
	line  int
}

// UnmarshalYAML implements yaml.Unmarshaler.
func (v *value) UnmarshalYAML(n *yaml.Node) error {
	v.line = n.Line
	switch n.Kind {
	case yaml.MappingNode:
		return n.Decode(&v.keys)
	case yaml.SequenceNode:
		return n.Decode(&v.items)
	}
	v.text = n.Value
	return nil
}

// merged lays one mapping over another, at every depth. A dash in a key counts as an underscore.
func merged(under, over map[string]value) map[string]value {
	all := map[string]value{}
	maps.Copy(all, under)
	for key, v := range over {
		key = strings.ReplaceAll(key, "-", "_")
		if v.keys != nil {
			v.keys = merged(all[key].keys, v.keys)
		}
		all[key] = v
	}
	return all
}

// configDirs returns where the openstack client looks for its files, in order.
func configDirs() []string {
	user, site := cmp.Or(os.Getenv("XDG_CONFIG_HOME"), expandHome("~/.config")), filepath.SplitList(cmp.Or(os.Getenv("XDG_CONFIG_DIRS"), "/etc/xdg"))[0]
	switch runtime.GOOS {
	case "darwin":
		user, site = expandHome("~/Library/Application Support"), "/Library/Application Support"
	case "windows":
		user, site = filepath.Join(os.Getenv("LOCALAPPDATA"), "OpenStack"), filepath.Join(os.Getenv("ProgramData"), "OpenStack")
	}
	return slices.Compact([]string{".", filepath.Join(user, "openstack"), expandHome("~/.config/openstack"), filepath.Join(site, "openstack"), "/etc/openstack"})
}

// readEntry lays secure.yaml over clouds.yaml, and that over the profile of clouds-public.yaml that they name.
func readEntry(name string) (settings map[string]value, path string, err error) {
	dirs := configDirs()
	main, err := readCloudsFile(os.Getenv("OS_CLIENT_CONFIG_FILE"), "clouds", "clouds", dirs)
	if err != nil {
		return nil, "", err
	}
	beside := append(slices.Clip(dirs), filepath.Dir(main.path))
	if os.Getenv("OS_CLIENT_CONFIG_FILE") != "" {
		// An entry of the same name elsewhere may be another cloud's.
		beside = append([]string{filepath.Dir(main.path)}, dirs...)
	}
	secure, err := readCloudsFile(os.Getenv("OS_CLIENT_SECURE_FILE"), "secure", "clouds", beside)
	if err != nil {
		return nil, "", err
	}
	if path = cmp.Or(main.path, secure.path); path == "" {
		return nil, "", hint.With(fmt.Errorf("find cloud %q: there is no clouds.yaml in %s", name, strings.Join(dirs, ", ")), "download it from the cloud's dashboard, or name it with OS_CLIENT_CONFIG_FILE")
	}
	names := slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(main.entries)), maps.Keys(secure.entries)))))
	if !slices.Contains(names, name) {
		return nil, "", hint.With(fmt.Errorf("find cloud %q: %s has no such entry", name, path), "set openstack.cloud or OS_CLOUD to one of its entries: %s", strings.Join(names, ", "))
	}
	if settings, err = main.over(nil, name); err == nil {
		settings, err = secure.over(settings, name)
	}
	profile := cmp.Or(settings["profile"].text, settings["cloud"].text)
	if err != nil || profile == "" {
		return settings, path, err
	}

	public, err := readCloudsFile("", "clouds-public", "public-clouds", beside)
	if err != nil {
		return nil, "", err
	}
	if _, known := public.entries[profile]; !known && settings["auth"].keys["auth_url"].text+settings["auth_url"].text == "" {
		return nil, "", hint.With(fmt.Errorf("read cloud %q of %s: its profile %s is in no clouds-public.yaml, and those that the openstack client brings or downloads are not known here", name, path, profile),
			"add auth_url under auth; `openstack --os-cloud %s configuration show` prints it", name)
	}
	defaults, err := public.over(nil, profile)
	if _, own := settings["region_name"]; own {
		delete(defaults, "regions")
	}
	return merged(defaults, settings), path, err
}

type cloudsFile struct {
	path    string
	entries map[string]value
}

// readCloudsFile reads a section of the given path, or else of the first file of that name. Its path is empty if there is none.
func readCloudsFile(given, name, section string, dirs []string) (cloudsFile, error) {
	paths := []string{given}
	if given == "" {
		paths = nil
		for _, dir := range dirs {
			paths = append(paths, filepath.Join(dir, name+".yaml"), filepath.Join(dir, name+".yml"), filepath.Join(dir, name+".json"))
		}
	}
	for _, path := range paths {
		content, err := os.ReadFile(path)
		// A site's secure.yaml is often for root alone.
		if given == "" && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)) {
			continue
		}
		if err != nil {
			return cloudsFile{}, fmt.Errorf("read %s.yaml: %w", name, err)
		}
		file := cloudsFile{path: path}
		var sections map[string]value
		// Only the parser's own decoding notices an anchor that holds itself.
		if err = yaml.Unmarshal(content, new(any)); err == nil {
			err = yaml.Unmarshal(content, &sections)
		}
		if err != nil {
			// The parser's message may quote a password.
			return file, file.malformed(cmp.Or(lineNumber.FindString(err.Error()), "it"))
		}
		file.entries = sections[section].keys
		return file, nil
	}
	return cloudsFile{}, nil
}

// over lays the named entry, if the file has it, over the settings.
func (f cloudsFile) over(settings map[string]value, name string) (map[string]value, error) {
	own := f.entries[name]
	for _, mapping := range []value{own, own.keys["auth"]} {
		if mapping.text != "" || mapping.items != nil {
			return nil, f.malformed(fmt.Sprint("line ", mapping.line))
		}
	}
	return merged(settings, own.keys), nil
}

var lineNumber = regexp.MustCompile(`line \d+`)

func (f cloudsFile) malformed(where string) error {
	return hint.With(fmt.Errorf("read %s: %s is malformed", f.path, where), "check the indentation, and put passwords in quotes")
}

func expandHome(path string) string {
	rest, ok := strings.CutPrefix(path, "~/")
	if home, err := os.UserHomeDir(); ok && err == nil {
		return filepath.Join(home, rest)
	}
	return path
}
