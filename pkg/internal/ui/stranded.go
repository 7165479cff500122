package ui

import (
	"fmt"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
)

// shownPods keeps a plan readable, and within the size of a comment on a pull request.
const shownPods = 20

// firstPods returns those that are shown, and a line for the rest or "".
func firstPods(pods []api.StrandedPod) (_ []api.StrandedPod, rest string) {
	if len(pods) <= shownPods {
		return pods, ""
	}
	return pods[:shownPods], fmt.Sprintf("and %d more, which plan -o json lists", len(pods)-shownPods)
}

func (c *Console) showStranded(pods []api.StrandedPod) {
	if len(pods) == 0 {
		return
	}
	lines := []string{"Stranded pods:"}
	shown, rest := firstPods(pods)
	for _, pod := range shown {
		lines = append(lines, wrap(fmt.Sprintf("  %s/%s on %s %s", pod.Namespace, pod.Pod, pod.Node, pod.Reason), c.outWidth, min(4, c.outWidth/2))...)
	}
	if rest != "" {
		lines = append(lines, "  "+rest)
	}
	c.Result(strings.Join(lines, "\n"))
}

func strandedMarkdown(pods []api.StrandedPod) string {
	if len(pods) == 0 {
		return ""
	}
	var out strings.Builder
	out.WriteString("\n**Stranded pods**\n\n| Pod | Node | Reason |\n| --- | --- | --- |\n")
	shown, rest := firstPods(pods)
	for _, pod := range shown {
		fmt.Fprintf(&out, "| %s | %s | %s |\n", escapeMarkdown(pod.Namespace+"/"+pod.Pod), escapeMarkdown(pod.Node), escapeMarkdown(pod.Reason))
	}
	if rest != "" {
		fmt.Fprintf(&out, "| %s | | |\n", rest)
	}
	return out.String()
}

func outageTitle(p api.Plan) string {
	if p.Outage.Host != "" {
		return p.Cluster + " without host " + p.Outage.Host
	}
	return p.Cluster + " without zone " + p.Outage.Zone
}

// outageFacts answers each question, also where the answer is that all is well.
func outageFacts(p api.Plan) []string {
	nodes, etcd := "none", "not known, since its members cannot be listed"
	if len(p.Outage.Nodes) > 0 {
		nodes = nameRanges(p.Outage.Nodes)
	}
	if q := p.Outage.Etcd; q != nil {
		etcd = fmt.Sprintf("%s its quorum, with %d of %d voters", either(q.Quorum, "keeps", "loses"), q.Healthy, q.Voters)
	}
	budgets := each(p.Outage.Budgets, func(b api.BrokenBudget) string { return b.Namespace + "/" + b.Name })
	return []string{
		"Nodes lost: " + nodes, "etcd: " + etcd,
		"Budgets that break: " + either(len(budgets) > 0, strings.Join(budgets, ", "), "none"),
		"Pods that fit nowhere: " + either(len(p.Stranded) > 0, fmt.Sprint(len(p.Stranded)), "none"),
	}
}
