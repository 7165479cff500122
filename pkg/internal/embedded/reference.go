// Package embedded deals with the secrets in patches and manifests: references to the credentials, values that
// SOPS has encrypted, and those that were left in clear. No error of its quotes a value.
package embedded

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

var reference = regexp.MustCompile(`(\$+)\{secret:([^{}]*)\}`)

// Key matches a key of the credentials file.
var Key = regexp.MustCompile(`^[\w-]+(\.[\w-]+)*$`)

// expand puts a value in the place of each ${secret:KEY}. Just before such a brace, $$ stands for one $.
func expand(text string, value func(key string) string) string {
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		parts := reference.FindStringSubmatch(match)
		dollars := parts[1][:len(parts[1])/2]
		if len(parts[1])%2 == 0 {
			return dollars + match[len(parts[1]):]
		}
		return dollars + value(parts[2])
	})
}

// keysIn returns the keys that text refers to.
func keysIn(text string) (keys []string) {
	expand(text, func(key string) string {
		keys = append(keys, key)
		return ""
	})
	return keys
}

var ciphertext = regexp.MustCompile(`^ENC\[AES256_GCM,data:.*\]$`)

func isSecret(value string) bool { return ciphertext.MatchString(value) || len(keysIn(value)) > 0 }

// A Reference is a ${secret:KEY} in a text.
type Reference struct {
	Key  string
	Line int
}

// References returns those in the values of a text.
func References(text string) (found []Reference) {
	if !strings.Contains(text, "{secret:") {
		return nil
	}
	parse(text).eachValue(func(v value) {
		for _, key := range keysIn(v.Value) {
			found = append(found, Reference{key, v.Line})
		}
	})
	return found
}

// IsEncrypted reports whether a text is a SOPS file.
func IsEncrypted(text string) bool {
	return strings.Contains(text, "ENC[") && slices.ContainsFunc(parse(text), func(document *yaml.Node) bool { return valueOf(document, metadataKey) != nil })
}

// HasSecrets reports whether a text needs the key to be read in full.
func HasSecrets(text string) bool { return strings.Contains(text, "{secret:") || IsEncrypted(text) }

// MissingKey returns the error for a reference that the credentials file does not answer.
func MissingKey(key string) error {
	return fmt.Errorf("the secret %s is not set; run `kubectl pools secrets set %[1]s`", key)
}

// filler returns what expands a string, and collects the keys that the credentials lack.
func filler(credentials map[string]string, missing *[]error) func(string) string {
	return func(text string) string {
		return expand(text, func(key string) string {
			value, set := credentials[key]
			if !set {
				*missing = append(*missing, MissingKey(key))
			}
			return value
		})
	}
}
