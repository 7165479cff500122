package config

import (
	"strings"
	"testing"
)

func TestImageOfOneMachine(t *testing.T) {
	id := strings.Repeat("1", 64)
	for own, want := range map[string]string{
		"extensions: [x/b], kernel_args: [b]": `[["x/a","x/b"],["a","b"],"",{"image":"x/i","name":"pool"}]`,
		"schematic: " + id:                    `[null,null,"` + id + `",null]`,
		"overlay: {image: x/j, name: own, options: {a: true, b: '1', c: 1}}": `[["x/a"],["a"],"",{"image":"x/j","name":"own","options":{"a":true,"b":"1","c":1}}]`,
	} {
		source := listed("extensions: [x/a], kernel_args: [a], overlay: {image: x/i, name: pool}, machines: [{" + machineA + ", " + own + "}]")
		pool := mustParse(t, source).Cluster.Pool("metal").For("a")
		wantJSON(t, []any{pool.Extensions, pool.KernelArgs, pool.Schematic, pool.Overlay}, want)
		if err := validate(t, compileSchema(t), source); err != nil {
			t.Error(err)
		}
	}
}
