package ui

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

// Output is kubectl get's choice of format.
type Output struct {
	flags     *genericclioptions.PrintFlags
	noHeaders bool
}

// AddFlags adds -o and its companions, and must come first.
func (o *Output) AddFlags(cmd *cobra.Command) {
	o.flags = genericclioptions.NewPrintFlags("")
	o.flags.AddFlags(cmd)
	cmd.Flags().Lookup("output").Usage = "Output format: wide, json, yaml, name, jsonpath=... or go-template=..."
	for _, name := range []string{"allow-missing-template-keys", "show-managed-fields", "template"} {
		cmd.Flags().Lookup(name).Hidden = true
	}
	cmd.Flags().BoolVar(&o.noHeaders, "no-headers", false, "Leave out the table's headers")
}

// IsSet reports whether a format was asked for.
func (o Output) IsSet() bool { return *o.flags.OutputFormat != "" }

func (o Output) isTable() bool { return *o.flags.OutputFormat == "" || *o.flags.OutputFormat == "wide" }

// Check returns what is wrong with the format.
func (o Output) Check() (err error) {
	if !o.isTable() {
		_, err = o.flags.ToPrinter()
	}
	if genericclioptions.IsNoCompatiblePrinterError(err) {
		return hint.With(fmt.Errorf("there is no output format %q", *o.flags.OutputFormat), "use wide, json, yaml, name, jsonpath=TEMPLATE or go-template=TEMPLATE")
	}
	return err
}

// A column is one of a table of T.
type column[T any] struct {
	name string
	wide bool
	cell func(T) any
}

func show[T any](c *Console, o Output, items []T, single bool, columns []column[T]) error {
	if !o.isTable() {
		return showObjects(c, o, items, single)
	}
	if len(items) == 0 {
		c.Note("No resources found.")
		return nil
	}
	table := &metav1.Table{Rows: make([]metav1.TableRow, len(items))}
	for _, col := range columns {
		definition := metav1.TableColumnDefinition{Name: col.name}
		if col.wide {
			definition.Priority = 1
		}
		table.ColumnDefinitions = append(table.ColumnDefinitions, definition)
		for i, item := range items {
			table.Rows[i].Cells = append(table.Rows[i].Cells, cmp.Or(fmt.Sprint(col.cell(item)), "<none>"))
		}
	}
	return printers.NewTablePrinter(printers.PrintOptions{Wide: *o.flags.OutputFormat == "wide", NoHeaders: o.noHeaders}).PrintObj(table, c.Out)
}

func showObjects[T any](c *Console, o Output, items []T, single bool) error {
	printer, err := o.flags.ToPrinter()
	if err != nil {
		return err
	}
	list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": "v1", "kind": "List"}}
	for _, item := range items {
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&item)
		if err != nil {
			return err
		}
		list.Items = append(list.Items, unstructured.Unstructured{Object: content})
	}
	if single && len(items) == 1 {
		return printer.PrintObj(&list.Items[0], c.Out)
	}
	return printer.PrintObj(list, c.Out)
}

func gib(size api.GiB) string {
	if size == 0 {
		return ""
	}
	return fmt.Sprintf("%dGi", size)
}

// ShowPools prints pools. Single prints a lone one as itself instead of in a list.
func (c *Console) ShowPools(o Output, pools []api.PoolStatus, single bool) error {
	type pool = api.PoolStatus
	return show(c, o, pools, single, append(originColumns(pools, func(p pool) api.Origin { return p.Origin }), []column[pool]{
		{"Name", false, func(p pool) any { return p.Metadata.Name }},
		{"Ready", false, func(p pool) any { return fmt.Sprintf("%d/%d", p.Ready, p.Wanted) }},
		{"Machines", false, func(p pool) any { return p.Machines }},
		{"Up-to-date", false, func(p pool) any { return p.UpToDate }},
		{"Cores", false, func(p pool) any { return p.Cores }},
		{"Memory", false, func(p pool) any { return gib(p.Memory) }},
		{"Disk", false, func(p pool) any { return gib(p.Disk) }},
		{"Paused", false, func(p pool) any { return p.Paused }},
		{"Talos", true, func(p pool) any { return p.Talos }},
		{"Kubernetes", true, func(p pool) any { return p.Kubernetes }},
		{"Schematic", true, func(p pool) any { return fmt.Sprintf("%.8s", p.Schematic) }},
	}...))
}

// ShowNodes is ShowPools for nodes.
func (c *Console) ShowNodes(o Output, nodes []api.NodeStatus, single bool) error {
	type node = api.NodeStatus
	return show(c, o, nodes, single, append(originColumns(nodes, func(n node) api.Origin { return n.Origin }), []column[node]{
		{"Name", false, func(n node) any { return n.Metadata.Name }},
		{"Status", false, func(n node) any { return nodeState(n) }},
		{"Host", false, func(n node) any { return n.Host }},
		{"Address", false, func(n node) any { return n.Address }},
		{"Pending", false, func(n node) any { return pendingActions(n) }},
		{"Age", false, func(n node) any { return age(n.Created) }},
		{"Pool", true, func(n node) any { return n.Pool }},
		{"Talos", true, func(n node) any { return n.Talos }},
		{"Kubernetes", true, func(n node) any { return n.Kubernetes }},
		{"Cores", true, func(n node) any { return n.Cores }},
		{"Memory", true, func(n node) any { return gib(n.Memory) }},
		{"Disk", true, func(n node) any { return gib(n.Disk) }},
		{"Provider-ID", true, func(n node) any { return n.ProviderID }},
	}...))
}

// originColumns has none unless the items come from --all.
func originColumns[T any](items []T, origin func(T) api.Origin) []column[T] {
	if len(items) == 0 || origin(items[0]).Cluster == "" {
		return nil
	}
	return []column[T]{
		{"Cluster", false, func(item T) any { return origin(item).Cluster }},
		{"Directory", true, func(item T) any { return origin(item).Directory }},
	}
}

func nodeState(n api.NodeStatus) string {
	if n.Cordoned {
		return n.Status + ",SchedulingDisabled"
	}
	return n.Status
}

func pendingActions(n api.NodeStatus) string {
	var actions []string
	for _, step := range n.Pending {
		if len(actions) == 0 || actions[len(actions)-1] != string(step.Action) {
			actions = append(actions, string(step.Action))
		}
	}
	return strings.Join(actions, ",")
}

func age(created time.Time) string {
	if created.IsZero() {
		return ""
	}
	return duration.HumanDuration(time.Since(created))
}
