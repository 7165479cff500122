package config

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/google/shlex"
	"github.com/spf13/pflag"
	"k8s.io/client-go/util/jsonpath"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

// readWaitArguments reads what would follow kubectl wait. Its parts are checked with those of entries given as mappings.
func readWaitArguments(text string) (api.WaitFor, error) {
	const example = "nodes --all --for=condition=Ready"
	words, err := shlex.Split(text)
	if err != nil {
		return api.WaitFor{}, errors.New("a quote is not closed; write the arguments as for a shell")
	}
	for _, command := range []string{"kubectl", "wait"} {
		if len(words) > 0 && words[0] == command {
			words = words[1:]
		}
	}
	var w api.WaitFor
	flags := pflag.NewFlagSet("wait", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVarP(&w.Namespace, "namespace", "n", "", "")
	flags.StringVarP(&w.Selector, "selector", "l", "", "")
	flags.DurationVar(&w.Timeout, "timeout", defaultWaitTimeout, "")
	flags.Bool("all", false, "")
	everywhere := flags.BoolP("all-namespaces", "A", false, "")
	conditions := flags.StringArray("for", nil, "")
	if err := flags.Parse(words); err != nil {
		return w, fmt.Errorf("%w; use only --for, --namespace, --all-namespaces, --selector, --all and --timeout", err)
	}
	if flags.NArg() < 1 || flags.NArg() > 2 {
		return w, fmt.Errorf("it must name one type or one object; write it as in %s", example)
	}
	if len(*conditions) != 1 {
		return w, fmt.Errorf("it must have one --for; write it as in %s", example)
	}
	if *everywhere {
		w.Namespace = ""
	}
	w.Resource = strings.Join(flags.Args(), "/")
	w.For, err = readCondition((*conditions)[0])
	return w, err
}

var (
	conditionSyntax = regexp.MustCompile(`^(?i:condition)=([\w./-]+)(?:=(\w+))?$`)
	// A path without braces ends at the first = outside a filter.
	jsonPathSyntax = regexp.MustCompile(`^(?i:jsonpath)=['"]?(?:\{([^{}]+)\}|((?:\[[^\]]*\]|[^={}'"\[])+))['"]?(?:=([^=].*))?$`)
)

// CompleteConditions fills in the conditions that were stored as their text alone.
func CompleteConditions(waits []api.WaitFor) (err error) {
	for i := range waits {
		for _, condition := range []*api.Condition{&waits[i].For, &waits[i].Where} {
			if condition.Text == "" {
				continue
			}
			if *condition, err = readCondition(condition.Text); err != nil {
				return err
			}
		}
	}
	return nil
}

func readCondition(text string) (api.Condition, error) {
	if parts := conditionSyntax.FindStringSubmatch(text); parts != nil {
		status := parts[2]
		for _, usual := range []string{"True", "False", "Unknown"} {
			if status == "" || strings.EqualFold(status, usual) {
				status = usual
			}
		}
		return api.Condition{Text: text, Path: fmt.Sprintf(`{.status.conditions[?(@.type==%q)].status}`, parts[1]), Value: status}, nil
	}
	parts := jsonPathSyntax.FindStringSubmatch(text)
	if parts == nil {
		return api.Condition{}, fmt.Errorf("%s is not a condition; write condition=Ready, condition=Ready=False or jsonpath={.status.phase}=Running", quote(text))
	}
	path := "{." + strings.TrimPrefix(strings.TrimPrefix(strings.TrimSpace(parts[1]+parts[2]), "$"), ".") + "}"
	if err := jsonpath.New("for").Parse(path); err != nil {
		return api.Condition{}, fmt.Errorf("%s is not a JSONPath: %w; write it as in {.status.phase}", quote(path), err)
	}
	return api.Condition{Text: text, Path: path, Value: strings.Trim(parts[3], `'"`)}, nil
}
