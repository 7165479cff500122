package qemu

import (
	"os"
	"strings"
	"testing"
)

func TestVersionIsTheRecipes(t *testing.T) {
	text, err := os.ReadFile("recipe/go.mod")
	if err != nil || !strings.Contains(string(text), "\tgithub.com/siderolabs/talos "+TalosVersion+"\n") {
		t.Errorf("recipe/go.mod does not require Talos %s (%v)", TalosVersion, err)
	}
}
