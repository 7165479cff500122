package cluster

import (
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"
)

// hashDigits leaves room for four digits of the number within the lowest limit, which is 10.
const hashDigits = 5

// NodeName returns the name of a pool's machine and of its Node.
func NodeName(cluster, pool string, number int) string {
	return ShortNodeName(cluster, pool, number, 0)
}

// ShortNodeName is NodeName within a limit, or without one if that is 0. A longer name is cut to just that length:
// a hash tells the pools apart, and the number stays.
func ShortNodeName(cluster, pool string, number, limit int) string {
	stem, suffix := cluster+"-"+pool, fmt.Sprintf("-%02d", number)
	kept := limit - hashDigits - len(suffix)
	if kept < 0 || len(stem)+len(suffix) <= limit {
		return stem + suffix
	}
	return stem[:kept] + fmt.Sprintf("%x", sha256.Sum256([]byte(stem)))[:hashDigits] + suffix
}

// NumberOf returns the number in the name of a pool's node, or 0 if it is no such name.
func NumberOf(cluster, pool, name string) int {
	number, _ := strconv.Atoi(name[strings.LastIndexByte(name, '-')+1:])
	if ShortNodeName(cluster, pool, number, len(name)) != name {
		return 0
	}
	return number
}

// Name returns the name of the machine that carries the mark, as its provider has it.
func (m Mark) Name() string { return ShortNodeName(m.Cluster, m.Pool, m.Number, m.NameLimit) }
