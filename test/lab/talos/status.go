package talos

import (
	"fmt"
	"maps"
	"reflect"
	"strings"

	machineapi "github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/resources/etcd"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	"github.com/siderolabs/talos/pkg/machinery/resources/v1alpha1"
)

const (
	servicePreparing = "Preparing"
	serviceWaiting   = "Waiting"
	serviceRunning   = "Running"
	serviceFinished  = "Finished"
	serviceFailed    = "Failed"
)

type service struct {
	state   string
	healthy bool
	// unchecked means that it has no health check.
	unchecked bool
	// event is its last, and log what it said as it failed.
	event, log string
}

func crashLooping(name, log string) service {
	return service{state: serviceWaiting, log: log,
		event: fmt.Sprintf("Error running Containerd(%s), going to restart forever: task %[1]q failed: exit code 1", name)}
}

type services map[string]service

// nodeStatus is what a node says of its own health.
type nodeStatus struct {
	machine  runtime.MachineStatusSpec
	services services
	memberID uint64
}

// observe needs the lock.
func (n *node) observe(done *progress) nodeStatus {
	up := service{state: serviceRunning, healthy: true}
	s := nodeStatus{services: services{"machined": up, "containerd": up, "udevd": up, "apid": up}}
	if s.machine.Stage = runtime.MachineStageMaintenance; done.config == nil {
		s.machine.Status.Ready = true
		return s
	}
	s.machine.Stage = runtime.MachineStageRunning
	unmet := func(name, reason string) {
		s.machine.Status.UnmetConditions = append(s.machine.Status.UnmetConditions, runtime.UnmetCondition{Name: name, Reason: reason})
	}
	s.services["cri"] = up
	maps.Copy(s.services, n.extensionServices(done.config))
	if kubelet := done.kubeletService; done.kubeletConfig != nil {
		kubelet.healthy = kubelet.state == serviceRunning && n.kubelet != nil
		s.services["kubelet"] = kubelet
	}
	required := []string{"kubelet"}
	if isControlPlane(done.config) {
		required = append(required, "etcd")
		s.services["trustd"], s.services["etcd"] = up, n.observeEtcd()
		if n.etcd.member.isVoter() {
			s.memberID = uint64(n.etcd.member.Server.MemberID())
		}
		for _, pod := range n.staticPods(done) {
			if !pod.Ready {
				unmet("staticPods", "kube-system/"+pod.Name+"-"+n.network.nodename+" not ready")
				break
			}
		}
	}
	var problems []string
	for _, id := range required {
		if s.services[id].state != serviceRunning {
			problems = append(problems, id+" not running")
		} else if !s.services[id].healthy {
			problems = append(problems, id+" not healthy")
		}
	}
	if len(problems) > 0 {
		unmet("services", strings.Join(problems, ", "))
	}
	// The boot lasts until all services have been up, those of extensions too.
	for _, service := range s.services {
		if !service.healthy && !service.unchecked && done.status.machine.Stage != runtime.MachineStageRunning {
			s.machine.Stage = runtime.MachineStageBooting
		}
	}
	if !n.kubelet.Ready() && !done.config.Machine().Kubelet().SkipNodeRegistration() {
		unmet("nodeReady", `node "`+n.network.nodename+`" status is not available yet`)
	}
	if n.stage != runtime.MachineStageUnknown {
		s.machine.Stage = n.stage
	}
	s.machine.Status.Ready = len(s.machine.Status.UnmetConditions) == 0
	return s
}

func (n *node) observeEtcd() service {
	switch {
	case n.etcd.failure != nil:
		return crashLooping("etcd", n.etcd.failure.Error())
	case n.etcd.member != nil:
		return service{state: serviceRunning, healthy: n.quorum().holds()}
	case n.m.etcd != nil && n.m.etcd.removed:
		return service{state: serviceFailed}
	case n.m.etcd == nil && n.etcd.finished:
		return service{state: serviceFinished}
	}
	return service{state: servicePreparing}
}

func (n *node) publishStatus(done *progress) {
	var s nodeStatus
	n.w.locked(func() {
		s = n.observe(done)
		n.services = s.services
	})
	old := done.status
	if done.status = s; reflect.DeepEqual(old, s) {
		return
	}
	// Only a service that runs has a resource.
	n.prune(v1alpha1.NewService("").Metadata(), func(id string) bool { return s.services[id].state == serviceRunning })
	for id, service := range s.services {
		if service.state == serviceRunning {
			r := v1alpha1.NewService(id)
			*r.TypedSpec() = v1alpha1.ServiceSpec{Running: true, Healthy: service.healthy, Unknown: service.unchecked}
			n.put(r)
		}
	}
	member := etcd.NewMember(etcd.NamespaceName, etcd.LocalMemberID)
	if member.TypedSpec().MemberID = etcd.FormatMemberID(s.memberID); s.memberID != 0 {
		n.put(member)
	} else {
		n.prune(member.Metadata(), func(string) bool { return false })
	}

	machine := runtime.NewMachineStatus()
	*machine.TypedSpec() = s.machine
	n.put(machine)
	if !reflect.DeepEqual(old.machine, s.machine) {
		status := &machineapi.MachineStatusEvent_MachineStatus{Ready: s.machine.Status.Ready}
		for _, unmet := range s.machine.Status.UnmetConditions {
			status.UnmetConditions = append(status.UnmetConditions,
				&machineapi.MachineStatusEvent_MachineStatus_UnmetCondition{Name: unmet.Name, Reason: unmet.Reason})
		}
		n.events.publish("", &machineapi.MachineStatusEvent{Stage: machineapi.MachineStatusEvent_MachineStage(s.machine.Stage), Status: status})
	}
}
