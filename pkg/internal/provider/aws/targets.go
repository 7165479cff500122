package aws

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/findings"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/tagset"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/wait"
)

const (
	targetGroupNotFound = "TargetGroupNotFound"
	// targetInterval is longer than pollInterval, as these waits take minutes and many nodes may be in them.
	targetInterval = 3 * time.Second
	// warmUpTimeout is how long a target that was just registered is given to pass its first health checks.
	warmUpTimeout = 5 * time.Minute
	// drainingGrace is added to a group's deregistration delay.
	drainingGrace = 2 * time.Minute
)

const (
	healthy  = elbtypes.TargetHealthStateEnumHealthy
	initial  = elbtypes.TargetHealthStateEnumInitial
	draining = elbtypes.TargetHealthStateEnumDraining
	// unchecked is the state of a target in a group that has no health checks.
	unchecked = elbtypes.TargetHealthStateEnumUnavailable
)

// A targetGroup is the user's. Of its targets, only our instances at the group's own port are ours.
type targetGroup struct {
	elbtypes.TargetGroup
	client *elb.Client
	// states are by instance, of the targets at that port.
	states map[string]elbtypes.TargetHealthStateEnum
}

// targetGroupName returns the name in an ARN, or "" for none.
func targetGroupName(arn string) string {
	_, rest, _ := strings.Cut(arn, "/")
	name, _, _ := strings.Cut(rest, "/")
	return name
}

// readTargetGroup returns nil if there is no such group.
func (p *Provider) readTargetGroup(ctx context.Context, arn string) (*targetGroup, error) {
	a, err := p.account(ctx, "")
	if err != nil {
		return nil, err
	}
	found, err := a.elb.DescribeTargetGroups(ctx, &elb.DescribeTargetGroupsInput{TargetGroupArns: []string{arn}})
	if code(err) == targetGroupNotFound || err == nil && len(found.TargetGroups) == 0 {
		return nil, nil
	} else if err != nil {
		return nil, explain(err, "read target group %s", arn)
	}
	g := &targetGroup{TargetGroup: found.TargetGroups[0], client: a.elb}
	return g, g.refresh(ctx)
}

func (p *Provider) readTargetGroups(ctx context.Context) (all map[string]*targetGroup, err error) {
	all = map[string]*targetGroup{}
	for _, arn := range p.named(func(pool *api.Pool) []string { return []string{pool.TargetGroupARN} }) {
		if all[arn], err = p.readTargetGroup(ctx, arn); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (g *targetGroup) name() string { return aws.ToString(g.TargetGroupName) }

func (g *targetGroup) refresh(ctx context.Context) error {
	found, err := g.client.DescribeTargetHealth(ctx, &elb.DescribeTargetHealthInput{TargetGroupArn: g.TargetGroupArn})
	if err != nil {
		return explain(err, "list the targets of group %s", g.name())
	}
	g.states = map[string]elbtypes.TargetHealthStateEnum{}
	for _, t := range found.TargetHealthDescriptions {
		if t.Target != nil && t.TargetHealth != nil && aws.ToInt32(t.Target.Port) == aws.ToInt32(g.Port) &&
			t.TargetHealth.Reason != elbtypes.TargetHealthReasonEnumNotRegistered {
			g.states[aws.ToString(t.Target.Id)] = t.TargetHealth.State
		}
	}
	return nil
}

func (g *targetGroup) has(id string) bool { return g.states[id] != "" && g.states[id] != draining }

func (g *targetGroup) serves(id string) bool {
	return g.states[id] == healthy || g.states[id] == unchecked
}

// others reports whether another target serves, and whether one is in its first health checks.
func (g *targetGroup) others(id string) (serving, coming bool) {
	for other, state := range g.states {
		if other != id {
			serving, coming = serving || g.serves(other), coming || state == initial
		}
	}
	return serving, coming
}

// await reports whether the condition has come to hold in time.
func (g *targetGroup) await(ctx context.Context, timeout time.Duration, done func() bool) (bool, error) {
	for began := time.Now(); !done(); {
		if time.Since(began) > timeout {
			return false, nil
		}
		if err := wait.Pause(ctx, targetInterval); err != nil {
			return false, err
		}
		if err := g.refresh(ctx); err != nil {
			return false, err
		}
	}
	return true, nil
}

func (g *targetGroup) target(id string) []elbtypes.TargetDescription {
	return []elbtypes.TargetDescription{{Id: &id, Port: g.Port}}
}

// add returns once the group shows the target, so that the next plan finds nothing to do.
func (g *targetGroup) add(ctx context.Context, id string) error {
	if g.has(id) {
		return nil
	}
	// At first, the load balancer may not know that the instance runs.
	_, err := g.client.RegisterTargets(ctx, &elb.RegisterTargetsInput{TargetGroupArn: g.TargetGroupArn, Targets: g.target(id)},
		func(o *elb.Options) { o.Retryer = retry.AddWithErrorCodes(o.Retryer, "InvalidTarget") })
	if err != nil {
		return explain(err, "register instance %s in target group %s", id, g.name())
	}
	if err := g.refresh(ctx); err != nil {
		return err
	}
	shown, err := g.await(ctx, lag, func() bool { return g.has(id) })
	if err == nil && !shown {
		return hint.With(fmt.Errorf("target group %s does not show instance %s as registered", g.name(), id), "run the same command again")
	}
	return err
}

func (g *targetGroup) remove(ctx context.Context, id string) error {
	if !g.has(id) {
		return nil
	}
	_, err := g.client.DeregisterTargets(ctx, &elb.DeregisterTargetsInput{TargetGroupArn: g.TargetGroupArn, Targets: g.target(id)})
	return explain(err, "deregister instance %s from target group %s", id, g.name())
}

func (g *targetGroup) delay(ctx context.Context) (time.Duration, error) {
	found, err := g.client.DescribeTargetGroupAttributes(ctx, &elb.DescribeTargetGroupAttributesInput{TargetGroupArn: g.TargetGroupArn})
	if err != nil {
		return 0, explain(err, "read the deregistration delay of target group %s", g.name())
	}
	var seconds int
	for _, attribute := range found.Attributes {
		if aws.ToString(attribute.Key) == "deregistration_delay.timeout_seconds" {
			seconds, _ = strconv.Atoi(aws.ToString(attribute.Value))
		}
	}
	return time.Duration(seconds) * time.Second, nil
}

func (s *survey) checkTargetGroup(pool *api.Pool, refuse *reasons) {
	switch g, vpc := s.targetGroups[pool.TargetGroupARN], s.vpcOf(pool); {
	case pool.TargetGroupARN == "":
	case g == nil:
		refuse.add("there is no target group %s; correct target_group_arn (aws elbv2 describe-target-groups)", pool.TargetGroupARN)
	case g.TargetType != elbtypes.TargetTypeEnumInstance:
		refuse.add("target group %s has the target type %s; use one of the type instance", g.name(), g.TargetType)
	case vpc != "" && aws.ToString(g.VpcId) != vpc:
		refuse.add("target group %s belongs to %s, and the pool is in %s; use one of its subnet's VPC", g.name(), aws.ToString(g.VpcId), vpc)
	}
}

func (i *instance) isControlPlane() bool { return i.tags[tagset.Pool] == api.ControlPlanePool }

// wantsTraffic is false for a new worker, which is registered once its Node is Ready.
func (i *instance) wantsTraffic() bool {
	return i.state == running && (i.isControlPlane() || !i.isUnfinished())
}

func (s *survey) targetChanges(i *instance, pool *api.Pool) (changes findings.Changes) {
	have, want := i.tags[keyTargetGroup], pool.TargetGroupARN
	switch g := s.targetGroups[want]; {
	case have != want:
		text := findings.Transition("target_group_arn", targetGroupName(have), targetGroupName(want))
		if have != "" && i.isControlPlane() {
			text += " (it stays registered in " + targetGroupName(have) + ")"
		}
		changes.Add(cluster.InPlace, "%s", text)
	case g != nil && i.wantsTraffic() && !g.has(i.id):
		changes.Add(cluster.InPlace, "register it in target group %s", g.name())
	}
	return changes
}

// retarget brings an instance to its pool's group. It is noted before it is registered and until it is deregistered,
// so that a killed run forgets no target.
func (p *Provider) retarget(ctx context.Context, i *instance, pool *api.Pool) error {
	// The old group may be what everyone reaches the API through, so an edit takes no control plane out of it.
	if have := i.tags[keyTargetGroup]; have != pool.TargetGroupARN && !i.isControlPlane() {
		if err := p.leaveTargetGroup(ctx, i, have); err != nil {
			return err
		}
	}
	if err := p.noteTargetGroup(ctx, i, pool.TargetGroupARN); err != nil || !i.wantsTraffic() {
		return err
	}
	return p.enterTargetGroup(ctx, i)
}

func (p *Provider) noteTargetGroup(ctx context.Context, i *instance, arn string) error {
	if i.tags[keyTargetGroup] == arn {
		return nil
	}
	c, err := p.client(ctx, "")
	if err != nil {
		return err
	}
	if arn == "" {
		err = writeTags(ctx, c, nil, []string{keyTargetGroup}, i.id)
	} else {
		err = writeTags(ctx, c, tags{keyTargetGroup: arn}, nil, i.id)
	}
	if err != nil {
		return err
	}
	i.tags = tagset.Merge(i.tags, tags{keyTargetGroup: arn})
	// Register goes by the tag, and would bring the instance back to its old group.
	_, err = p.await(ctx, c, i.id, "show its target group", func(now *instance) bool { return now.tags[keyTargetGroup] == arn })
	return err
}

// enterTargetGroup passes over a group that has been deleted. If cluster.yaml still names it, the plan is refused.
func (p *Provider) enterTargetGroup(ctx context.Context, i *instance) error {
	return p.withTargetGroup(ctx, i.tags[keyTargetGroup], func(g *targetGroup) error { return g.add(ctx, i.id) })
}

func (p *Provider) leaveTargetGroup(ctx context.Context, i *instance, arn string) error {
	return p.withTargetGroup(ctx, arn, func(g *targetGroup) error { return g.remove(ctx, i.id) })
}

func (p *Provider) withTargetGroup(ctx context.Context, arn string, act func(*targetGroup) error) error {
	if arn == "" {
		return nil
	}
	g, err := p.readTargetGroup(ctx, arn)
	if err != nil || g == nil {
		return err
	}
	return act(g)
}

// withTarget asks nothing for a machine that has no target group. One that is replaced before a new key is applied may
// have been registered by hand, and so is noted first.
func (p *Provider) withTarget(ctx context.Context, m cluster.Machine, act func(*instance) error) error {
	var wanted string
	if pool := p.cluster.Pool(m.Mark.Pool); pool != nil {
		wanted = pool.TargetGroupARN
	}
	if !m.Balanced && wanted == "" {
		return nil
	}
	return p.withInstance(ctx, m.Ref, func(_ *ec2.Client, i *instance) error {
		if i.state != running {
			return nil
		}
		if err := p.noteTargetGroup(ctx, i, cmp.Or(i.tags[keyTargetGroup], wanted)); err != nil {
			return err
		}
		return act(i)
	})
}

// Register implements provider.Balancer.
func (p *Provider) Register(ctx context.Context, m cluster.Machine) error {
	return p.withTarget(ctx, m, func(i *instance) error { return p.enterTargetGroup(ctx, i) })
}

// Deregister implements provider.Balancer.
func (p *Provider) Deregister(ctx context.Context, m cluster.Machine, progress func(string)) error {
	return p.withTarget(ctx, m, func(i *instance) error {
		return p.withTargetGroup(ctx, i.tags[keyTargetGroup], func(g *targetGroup) error { return g.withdraw(ctx, i, progress) })
	})
}

func (g *targetGroup) withdraw(ctx context.Context, i *instance, progress func(string)) error {
	// A target that gets no traffic has no connections to wait for.
	if !g.serves(i.id) && g.states[i.id] != draining {
		return g.remove(ctx, i.id)
	}
	if g.serves(i.id) {
		// A node that has just joined may be the one to take over.
		settled := func() bool { serving, coming := g.others(i.id); return serving || !coming }
		if !settled() {
			progress("waiting for another target of " + g.name() + " to be healthy")
		}
		if _, err := g.await(ctx, warmUpTimeout, settled); err != nil {
			return err
		}
		if serving, _ := g.others(i.id); !serving && i.isControlPlane() {
			return nil
		}
	}
	delay, err := g.delay(ctx)
	if err != nil {
		return err
	}
	progress(fmt.Sprintf("leaving target group %s, which takes up to %s", g.name(), delay))
	if err := g.remove(ctx, i.id); err != nil {
		return err
	}
	left, err := g.await(ctx, delay+drainingGrace, func() bool { return g.states[i.id] == "" })
	if err == nil && !left {
		return hint.With(fmt.Errorf("instance %s is still %s in target group %s after %s", i.id, g.states[i.id], g.name(), delay+drainingGrace),
			"check that nothing else registers it, and run the same command again")
	}
	return err
}
