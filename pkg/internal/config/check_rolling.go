package config

import (
	"regexp"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

const defaultWaitTimeout = 30 * time.Minute

var resourceSyntax = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9.-]*(/[^/%\s]+)?$`)

// checkRollingUpdate lets a pool of scarce hardware go without a surge, for which there may be none to spare.
func checkRollingUpdate(r *report, u *api.RollingUpdate, scarce bool, section *place) {
	surge, unavailable := section.at("max_surge"), section.at("max_unavailable")
	if !scarce && !surge.present {
		u.MaxSurge = api.DefaultRollingUpdate().MaxSurge
	}
	if scarce && !unavailable.present && u.MaxSurge.Value == 0 {
		u.MaxUnavailable = api.Amount{Value: 1}
	}
	if u.MaxSurge.Value == 0 && u.MaxUnavailable.Value == 0 && !unavailable.spoiled() {
		r.fail(surge, "with max_unavailable also 0, no node could ever be replaced; raise one of the two")
	}
	for i := range u.WaitFor {
		checkWaitFor(r, &u.WaitFor[i], section.at("wait_for").item(i))
	}
}

func checkWaitFor(r *report, w *api.WaitFor, item *place) {
	resource, namespace, selector, timeout := item, item, item, item
	if w.For.Text == "" || len(item.children) > 0 { // written as a mapping
		resource, namespace, selector, timeout = item.at("resource"), item.at("namespace"), item.at("selector"), item.at("timeout")
		r.require(resource, "volumes.longhorn.io")
		r.require(item.at("for"), "condition=Ready")
		byDefault(timeout, &w.Timeout, defaultWaitTimeout)
	}
	parts := resourceSyntax.FindStringSubmatch(w.Resource)
	if parts == nil {
		r.fail(resource, "%s is not a resource; write TYPE or TYPE/NAME, as in volumes.longhorn.io or deployment/web", quote(w.Resource))
	} else if parts[1] != "" && w.Selector != "" {
		r.fail(selector, "an object with a name takes no selector; remove one of the two")
	}
	if w.Namespace != "" && !isDNSLabel(w.Namespace) {
		r.fail(namespace, "%s is not a namespace; %s", quote(w.Namespace), nameRemedy)
	}
	if _, err := labels.Parse(w.Selector); err != nil {
		r.fail(selector, "%s is not a label selector; write it as in app=web,tier!=cache", quote(w.Selector))
	}
	if w.Timeout <= 0 {
		r.fail(timeout, "the timeout must be above zero; use one such as 30m")
	}
}
