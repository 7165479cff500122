package config

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

// ParseScale reads POOL=N, POOL=+N or POOL=-N. With a sign, relative is true and count has that sign.
// Whether the pool exists is for the caller to find out.
func ParseScale(arg string) (pool string, count int, relative bool, err error) {
	const remedy = "hint: write POOL=N to set a count, or POOL=+N or POOL=-N to change it, as in gpu=4"
	pool, number, found := strings.Cut(arg, "=")
	pool, number = strings.TrimSpace(pool), strings.TrimSpace(number)
	if !found || pool == "" {
		return "", 0, false, fmt.Errorf("%q is not a pool and a count\n%s", arg, remedy)
	}
	count, err = strconv.Atoi(number)
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return "", 0, false, fmt.Errorf("scale %s: %q is not a whole number\n%s", pool, number, remedy)
	}
	if count < -maxNodes || count > maxNodes {
		return "", 0, false, hint.With(fmt.Errorf("scale %s: %s is out of range", pool, number), "a cluster has at most %d nodes", maxNodes)
	}
	return pool, count, number[0] == '+' || number[0] == '-', nil
}
