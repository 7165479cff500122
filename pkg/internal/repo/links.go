package repo

import (
	"errors"
	"path"
	"strings"
)

const maxLinks = 40

var errOutside = errors.New("it is outside the work tree")

// resolveLinks returns where a path from the top of the work tree leads. readLink returns "" for what is no link.
func resolveLinks(name string, readLink func(path string) (string, error)) (string, error) {
	done, rest := ".", strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		next := path.Join(done, rest[0])
		rest = rest[1:]
		if next == ".." {
			return "", errOutside
		}
		target, err := readLink(next)
		switch {
		case err != nil:
			return "", err
		case target == "":
			done = next
		case path.IsAbs(target):
			return "", errOutside
		case links == maxLinks:
			return "", errors.New("its links go round in a circle")
		default:
			links, rest = links+1, append(strings.Split(target, "/"), rest...)
		}
	}
	return done, nil
}
