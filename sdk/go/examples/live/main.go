// Live resolves one AgentRun on a cluster with client-go, and prints its decision.
//
//	go run . -cluster-id my-cluster -dialect sympozium-0.12 NAMESPACE/RUN
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	authz "celln-authz"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/clientcmd"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func main() {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	flag.StringVar(&rules.ExplicitPath, "kubeconfig", "", "a kubeconfig other than kubectl's own")
	clusterID := flag.String("cluster-id", "local", "the cluster that the decision is for")
	dialect := flag.String("dialect", string(authz.DialectContractV1), "contract-v1 or sympozium-0.12")
	flag.Parse()
	namespace, run, ok := strings.Cut(flag.Arg(0), "/")
	if !ok {
		log.Fatal("name the run as NAMESPACE/RUN")
	}

	ctx := context.Background()
	component, err := authz.Load(ctx, authz.WithDialect(authz.Dialect(*dialect)))
	if err != nil {
		log.Fatal(err)
	}
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if err != nil {
		log.Fatal(err)
	}
	// A run with a whole toolbox takes some 60 reads, which client-go would spread over ten seconds.
	config.QPS = 100
	config.Burst = 100
	config.Timeout = 10 * time.Second
	cluster := reader{dynamic.NewForConfigOrDie(config), metadata.NewForConfigOrDie(config)}

	resolution, err := component.ResolveLive(ctx, cluster, authz.StartRequest(namespace, run, *clusterID, time.Now()))
	var denial *authz.Denial
	switch {
	case errors.As(err, &denial):
		log.Print(denial)
		os.Exit(1)
	case err != nil:
		log.Printf("there is no verdict: %v", err)
		os.Exit(2)
	}
	fmt.Println(resolution.Canonical)
}

// reader is an [authz.Reader]. Its clients have no cache, so every read goes to the API server.
type reader struct {
	objects  dynamic.Interface
	metadata metadata.Interface
}

func (r reader) Get(ctx context.Context, key authz.ObjectKey) ([]byte, error) {
	object, err := r.objects.Resource(resource(key.Kind)).Namespace(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if err != nil {
		return nil, unlessAbsent(err, key)
	}
	return json.Marshal(object)
}

func (r reader) List(ctx context.Context, kind authz.Kind) ([][]byte, error) {
	// With no limit, the API server answers with every object at once.
	list, err := r.objects.Resource(resource(kind)).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	objects := make([][]byte, len(list.Items))
	for i := range list.Items {
		if objects[i], err = json.Marshal(&list.Items[i]); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

// Secret reads only the metadata, so the key itself never reaches this process.
func (r reader) Secret(ctx context.Context, key authz.ObjectKey, _ authz.SecretPin) (*authz.Secret, error) {
	secret, err := r.metadata.Resource(resource(key.Kind)).Namespace(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if err != nil {
		return nil, unlessAbsent(err, key)
	}
	return &authz.Secret{Namespace: key.Namespace, Name: key.Name, UID: string(secret.UID), Deleting: secret.DeletionTimestamp != nil}, nil
}

// unlessAbsent drops the error that says that this very object does not exist. A 404 for a kind that
// is not installed is an outage.
func unlessAbsent(err error, key authz.ObjectKey) error {
	var status *apierrors.StatusError
	if apierrors.IsNotFound(err) && errors.As(err, &status) && !apierrors.IsUnexpectedServerError(err) {
		if details := status.Status().Details; details != nil && details.Name == key.Name {
			return nil
		}
	}
	return err
}

func resource(kind authz.Kind) schema.GroupVersionResource {
	version := schema.GroupVersion{Group: "sympozium.ai", Version: "v1alpha1"}
	if kind == authz.KindNamespace || kind == authz.KindSecret {
		version = schema.GroupVersion{Version: "v1"}
	}
	plural, _ := meta.UnsafeGuessKindToResource(version.WithKind(string(kind)))
	return plural
}
