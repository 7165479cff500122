package pve

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// A Schema is Proxmox's published description of its parameters, by "METHOD /path".
type Schema map[string]params

// A schemaProperty describes a parameter, or a key of a property string.
type schemaProperty struct {
	Type, Pattern, Requires, Alias, KeyAlias string
	Optional, MinLength, MaxLength           int
	DefaultKey                               int `json:"default_key"`
	Minimum, Maximum                         json.Number
	Enum                                     []string
	// Format is the keys of a property string, or else the name of a check that is not published.
	Format json.RawMessage
}

// indexCounts says how many parameters a name such as net[n] stands for.
var indexCounts = map[string]int{"net": 32, "scsi": 31, "virtio": 16, "hostpci": 16, "sata": 6, "ide": 4, "serial": 4, "unused": 256}

// LoadSchema reads a major version's file from a folder.
func LoadSchema(dir string, version int) (Schema, error) {
	file := filepath.Join(dir, "pve-api-subset.json")
	if version < 9 {
		file = filepath.Join(dir, "pve-api-subset-8.json")
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	var endpoints map[string]struct {
		Parameters struct{ Properties map[string]schemaProperty }
	}
	if err := json.Unmarshal(data, &endpoints); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	schema := Schema{}
	for endpoint, described := range endpoints {
		schema[endpoint] = params{}
		for name, property := range described.Parameters.Properties {
			p, err := property.param(boolean)
			if err != nil {
				return nil, fmt.Errorf("%s: %s of %s: %w", file, name, endpoint, err)
			}
			if stem, many := strings.CutSuffix(name, "[n]"); many {
				for i := range indexCounts[stem] {
					schema[endpoint][stem+strconv.Itoa(i)] = p
				}
			} else {
				schema[endpoint][name] = p
			}
		}
	}
	return schema, nil
}

// param takes what a boolean is, since property strings also allow words.
func (sp schemaProperty) param(truth param) (param, error) {
	least, _ := cmp.Or(sp.Minimum, "-1e18").Float64()
	most, _ := cmp.Or(sp.Maximum, "1e18").Float64()
	var checks []param
	switch sp.Type {
	case "boolean":
		checks = append(checks, truth)
	case "integer":
		checks = append(checks, integer(int(least), int(most)))
	case "number":
		checks = append(checks, scalar("number", `[+-]?\d+(\.\d+)?([eE][+-]?\d+)?`, int(least), int(most)))
	}
	checks = append(checks, textUpTo(cmp.Or(sp.MaxLength, unbounded)),
		unless(func(value string) bool { return len(value) >= sp.MinLength }, fmt.Sprintf("value must be at least %d characters long", sp.MinLength)))
	if sp.Enum != nil {
		checks = append(checks, enum(strings.Join(sp.Enum, " ")))
	}
	if sp.Pattern != "" {
		re, err := regexp.Compile(`^(?:` + strings.NewReplacer("(?^", "(?", "{,", "{0,").Replace(sp.Pattern) + `)$`)
		if err != nil {
			return param{}, err
		}
		checks = append(checks, unless(re.MatchString, "value does not match the regex pattern"))
	}
	if strings.HasPrefix(string(sp.Format), "{") {
		f, err := propertyFormatOf(sp.Format)
		if err != nil {
			return param{}, err
		}
		checks = append(checks, f.param())
	}
	return param{mandatory: sp.Optional == 0, needs: sp.Requires, check: func(value string) (problem string) {
		for _, p := range checks {
			problem = cmp.Or(problem, p.check(value))
		}
		return problem
	}}, nil
}

func propertyFormatOf(described json.RawMessage) (f propertyFormat, err error) {
	var keys map[string]schemaProperty
	if err := json.Unmarshal(described, &keys); err != nil {
		return f, err
	}
	f.keys = params{}
	for name, key := range keys {
		if key.DefaultKey == 1 {
			f.main = name
		}
		if key.Alias == "" {
			if f.keys[name], err = key.param(toggle); err != nil {
				return f, err
			}
		}
	}
	f.unalias = func(props properties) {
		for name, value := range props {
			if key := keys[name]; key.Alias != "" {
				delete(props, name)
				if props[key.Alias] = value; key.KeyAlias != "" {
					props[key.KeyAlias] = name
				}
			}
		}
	}
	return f, nil
}

// describe returns a route's published parameters, or false if it has no such route.
// The published files leave some out, which have the lab's own checks alone.
func (schema Schema) describe(r *route) (params, bool) {
	ps, ok := schema[strings.Replace(r.pattern, "...}", "}", 1)]
	return ps, ok || schema == nil || unpublished.MatchString(r.pattern)
}

var unpublished = regexp.MustCompile(` /cluster/sdn/controllers|/capabilities/|/migrate$`)
