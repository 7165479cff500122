package taloscluster

import (
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/importer/convert"
)

// The numbers of YAML 1.1, as PyYAML resolves them.
var (
	integer     = regexp.MustCompile(`^[-+]?(0b[01_]+|0[0-7_]*|[1-9][0-9_]*|0x[0-9a-fA-F_]+)$`)
	sexagesimal = regexp.MustCompile(`^[1-9][0-9_]*(:[0-5]?[0-9])+$`)
	float       = regexp.MustCompile(`^([-+]?[0-9][0-9_]*\.[0-9_]*|\.[0-9][0-9_]*)([eE][-+][0-9]+)?$`)
)

// pythonText returns what Python's str makes of a value without quotes, once PyYAML has read it.
func pythonText(plain string) string {
	digits := strings.ReplaceAll(plain, "_", "")
	switch {
	case slices.Contains(strings.Fields("true True TRUE yes Yes YES on On ON"), plain):
		return "True"
	case slices.Contains(strings.Fields("false False FALSE no No NO off Off OFF"), plain):
		return "False"
	case integer.MatchString(plain):
		if n, ok := new(big.Int).SetString(digits, 0); ok {
			return n.String()
		}
	case sexagesimal.MatchString(plain):
		sum := 0
		for part := range strings.SplitSeq(digits, ":") {
			n, _ := strconv.Atoi(part)
			sum = 60*sum + n
		}
		return strconv.Itoa(sum)
	case float.MatchString(plain):
		f, _ := strconv.ParseFloat(digits, 64)
		if size := math.Abs(f); size != 0 && (size < 1e-4 || size >= 1e16) {
			return strconv.FormatFloat(f, 'e', -1, 64)
		}
		if f == math.Trunc(f) {
			return strconv.FormatFloat(f, 'f', 1, 64)
		}
		return strconv.FormatFloat(f, 'f', -1, 64)
	}
	return plain
}

// A spelling has the lines and columns of each file's values that have no quotes, which a Value does not tell.
type spelling map[*convert.File]map[[2]int]bool

func (s spelling) isPlain(st statement) bool {
	if s[st.file] == nil {
		plain := map[[2]int]bool{}
		var walk func(*yaml.Node)
		walk = func(n *yaml.Node) {
			if n.Kind == yaml.ScalarNode && n.Style == 0 {
				plain[[2]int{n.Line, n.Column}] = true
			}
			for _, child := range n.Content {
				walk(child)
			}
		}
		var document yaml.Node
		if yaml.Unmarshal(st.file.Text, &document) == nil {
			walk(&document)
		}
		s[st.file] = plain
	}
	n := st.Node()
	return s[st.file][[2]int{n.Line, n.Column}]
}

// labels writes tags as the Nodes have them.
func (im *importer) labels(tags setting, path ...string) {
	for key, tag := range tags.entries() {
		value := "None"
		if st := tag.only(); st.Exists() {
			value = st.Text()
			if im.spelling.isPlain(st) {
				value = pythonText(value)
			}
		}
		value = strings.ReplaceAll(value, " ", "_")
		// A pointer, because an empty label is one too.
		im.Set(&value, under(path, key)...)
	}
}

// ownLabels writes the labels that taloscluster gives every Node, and that any tag overrides.
func (im *importer) ownLabels(role, pool string, path []string) {
	for _, label := range [][2]string{{"ncsa/role", role}, {"ncsa/pool", pool}} {
		if !im.Has("tags", label[0]) {
			im.Set(label[1], under(path, "tags", label[0])...)
		}
	}
}

func under(path []string, keys ...string) []string { return slices.Concat(path, keys) }
