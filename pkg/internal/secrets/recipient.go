package secrets

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/getsops/sops/v3"
	"github.com/getsops/sops/v3/age"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

// A Recipient is an age or SSH public key, without the comment of the latter.
type Recipient string

// ErrPrivateKey stands in for any message that would quote a private key.
var ErrPrivateKey = hint.With(errors.New("that is a private key; it was not stored, but your shell's history may have it"),
	"a recipient is the public half, from `age-keygen -y FILE` or the .pub file of an SSH key")

var privateKey = regexp.MustCompile(`(?i)AGE-SECRET-KEY-|AGE-PLUGIN-\S+-1|-----BEGIN|PRIVATE KEY-----`)

// HoldsPrivateKey reports whether text has an age or PEM private key in it.
func HoldsPrivateKey(text string) bool { return privateKey.MatchString(text) }

// ParseRecipient reads one public key. Its errors never quote text, which may be a secret.
func ParseRecipient(text string) (Recipient, error) {
	if HoldsPrivateKey(text) {
		return "", ErrPrivateKey
	}
	recipient := recipientOf(text)
	if _, err := age.MasterKeyFromRecipient(string(recipient)); err != nil {
		return "", hint.With(errors.New("the recipient is not an age or SSH public key"), "%s",
			"give the key itself, which starts with age1, ssh-ed25519 or ssh-rsa; for other kinds, edit "+ConfigFile+" and run `kubectl pools secrets rotate`")
	}
	if slices.ContainsFunc(strings.Fields(text)[1:], func(word string) bool { return word == "ssh-rsa" || word == "ssh-ed25519" }) {
		return "", hint.With(errors.New("that is more than one key"), "give one recipient at a time")
	}
	return recipient, nil
}

// serviceKey matches a PGP fingerprint, and the names that SOPS gives to the keys of AWS, GCP, Azure and Vault.
var serviceKey = regexp.MustCompile(`^([0-9A-Fa-f]{40}|(arn:|projects/|https?://)\S+)$`)

// ParseLeaver is ParseRecipient for a key of any type.
func ParseLeaver(text string) (Recipient, error) {
	if serviceKey.MatchString(text) {
		return Recipient(text), nil
	}
	return ParseRecipient(text)
}

func recipientOf(text string) Recipient {
	words := strings.Fields(text)
	if len(words) > 2 && strings.HasPrefix(words[0], "ssh-") {
		words = words[:2]
	}
	return Recipient(strings.Join(words, " "))
}

// recipientsOf lists the keys of every type, sorted.
func recipientsOf(groups []sops.KeyGroup) []Recipient {
	var all []Recipient
	for _, key := range slices.Concat(groups...) {
		all = append(all, recipientOf(key.ToString()))
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// except returns the recipients that are not among others.
func except(recipients []Recipient, others ...Recipient) []Recipient {
	return slices.DeleteFunc(slices.Clone(recipients), func(r Recipient) bool { return slices.Contains(others, r) })
}
