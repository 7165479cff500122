package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/cluster"
)

const (
	// rootCA is the ConfigMap in each namespace from which pods have the CA of the API.
	rootCA = "kube-root-ca.crt"
	// heldAnnotation is on a rootCA that has both CAs of a rotation.
	heldAnnotation = "kubectl-pools/rotation"
	// keyAnnotation is on a pod template, to restart its pods once for each key of the service accounts.
	keyAnnotation = "kubectl-pools/service-account-key"
)

func rootCAs(ctx context.Context, client kubernetes.Interface) ([]corev1.ConfigMap, error) {
	list, err := client.CoreV1().ConfigMaps("").List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + rootCA})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// PublishCAs has the pods that start from now on trust those certificates. Talos has Kubernetes publish only the CA
// that issues, and Kubernetes puts that back at once unless the ConfigMap is immutable.
func (c *Client) PublishCAs(ctx context.Context, certificates []byte) error {
	return retry(ctx, func() error {
		all, err := rootCAs(ctx, c.api)
		for _, published := range all {
			client := c.api.CoreV1().ConfigMaps(published.Namespace)
			switch {
			case err != nil, published.Data["ca.crt"] == string(certificates):
			case published.Immutable != nil && *published.Immutable:
				// A restore may have brought back one of an earlier rotation.
				err = cmp.Or(ignoreNotFound(client.Delete(ctx, rootCA, metav1.DeleteOptions{})), errRepublishing)
			default:
				published.Data, published.Immutable = map[string]string{"ca.crt": string(certificates)}, new(true)
				metav1.SetMetaDataAnnotation(&published.ObjectMeta, heldAnnotation, "true")
				_, err = client.Update(ctx, &published, metav1.UpdateOptions{FieldManager: fieldManager})
				err = ignoreNotFound(err)
			}
		}
		return err
	})
}

var errRepublishing = errors.New("kube-controller-manager has not published " + rootCA + " again")

// Retire takes out of Kubernetes what earlier keys have left there. It returns the workloads that it has restarted.
func (c *Client) Retire(ctx context.Context, retired cluster.Retired) (restarted []Workload, err error) {
	for _, part := range []func(context.Context, kubernetes.Interface, cluster.Retired) error{deleteBootstrapTokens, forgetCAs, reissueTokens} {
		if err := retry(ctx, func() error { return part(ctx, c.api, retired) }); err != nil {
			return nil, err
		}
	}
	err = retry(ctx, func() (err error) {
		restarted, err = restartPodNetwork(ctx, c.api, retired.KeyID)
		return err
	})
	return restarted, err
}

func deleteBootstrapTokens(ctx context.Context, client kubernetes.Interface, retired cluster.Retired) error {
	for _, id := range retired.TokenIDs {
		if err := client.CoreV1().Secrets(metav1.NamespaceSystem).Delete(ctx, "bootstrap-token-"+id, metav1.DeleteOptions{}); ignoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// forgetCAs deletes the ConfigMaps that Kubernetes then makes anew. In the one that tells extension API servers whom to
// let in, it keeps every CA until that expires.
func forgetCAs(ctx context.Context, client kubernetes.Interface, retired cluster.Retired) error {
	all, err := rootCAs(ctx, client)
	if err != nil {
		return err
	}
	stale := slices.DeleteFunc(all, func(published corev1.ConfigMap) bool { return published.Annotations[heldAnnotation] == "" })
	clients, err := client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, "extension-apiserver-authentication", metav1.GetOptions{})
	if ignoreNotFound(err) != nil {
		return err
	}
	if err == nil && slices.ContainsFunc(retired.CAs, func(ca string) bool { return strings.Contains(clients.Data["client-ca-file"], strings.TrimSpace(ca)) }) {
		stale = append(stale, *clients)
	}
	for _, configMap := range stale {
		if err := client.CoreV1().ConfigMaps(configMap.Namespace).Delete(ctx, configMap.Name, metav1.DeleteOptions{}); ignoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// reissueTokens empties the long-lived tokens that another key has signed, which Kubernetes then fills in.
func reissueTokens(ctx context.Context, client kubernetes.Interface, retired cluster.Retired) error {
	list, err := client.CoreV1().Secrets("").List(ctx, metav1.ListOptions{FieldSelector: "type=" + string(corev1.SecretTypeServiceAccountToken)})
	if err != nil {
		return err
	}
	for _, secret := range list.Items {
		token := string(secret.Data[corev1.ServiceAccountTokenKey])
		encoded, _, _ := strings.Cut(token, ".")
		header, _ := base64.RawURLEncoding.DecodeString(encoded) // what is no token has no key id
		if token == "" || bytes.Contains(header, []byte(retired.KeyID)) || secret.Immutable != nil && *secret.Immutable {
			continue
		}
		delete(secret.Data, corev1.ServiceAccountTokenKey)
		if _, err := client.CoreV1().Secrets(secret.Namespace).Update(ctx, &secret, metav1.UpdateOptions{FieldManager: fieldManager}); ignoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// restartPodNetwork is for Calico, Multus and the like, which keep a copy of their token on the host for hours.
func restartPodNetwork(ctx context.Context, client kubernetes.Interface, keyID string) (restarted []Workload, _ error) {
	list, err := client.AppsV1().DaemonSets("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	patch := fmt.Appendf(nil, `{"spec":{"template":{"metadata":{"annotations":{%q:%q}}}}}`, keyAnnotation, keyID)
	for _, set := range slices.DeleteFunc(list.Items, func(set appsv1.DaemonSet) bool {
		return !slices.ContainsFunc(set.Spec.Template.Spec.Volumes, holdsCNIConfig)
	}) {
		if _, err := client.AppsV1().DaemonSets(set.Namespace).Patch(ctx, set.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager}); err != nil {
			return nil, err
		}
		restarted = append(restarted, Workload{daemonSet, set.Namespace, set.Name})
	}
	return restarted, nil
}

func holdsCNIConfig(volume corev1.Volume) bool {
	return volume.HostPath != nil && strings.HasPrefix(volume.HostPath.Path, "/etc/cni")
}
