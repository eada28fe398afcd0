package main

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"
)

type directive = cobra.ShellCompDirective

func completeFlag(command *cobra.Command, flag string, complete cobra.CompletionFunc) {
	cobra.CheckErr(command.RegisterFlagCompletionFunc(flag, complete))
}

func (f *operatorFlags) completeContexts(*cobra.Command, []string, string) ([]string, directive) {
	config, err := f.connection.ToRawKubeConfigLoader().RawConfig()
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
}

func (f *operatorFlags) completeNamespaces(command *cobra.Command, _ []string, _ string) ([]string, directive) {
	return f.completeNames(command.Context(), "namespaces", "")
}

func (f *operatorFlags) completeNodes(command *cobra.Command, _ []string, _ string) ([]string, directive) {
	return f.completeNames(command.Context(), "nodes", "")
}

func (f *operatorFlags) completeServices(command *cobra.Command, args []string, _ string) ([]string, directive) {
	namespace, err := f.namespace()
	if err != nil || len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return f.completeNames(command.Context(), "services", namespace)
}

func (f *operatorFlags) completeNames(ctx context.Context, resource, namespace string) ([]string, directive) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	config, err := f.config()
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	client, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	objects := client.Resource(corev1.SchemeGroupVersion.WithResource(resource)).Namespace(namespace)
	list, err := objects.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	var names []string
	for _, object := range list.Items {
		names = append(names, object.Name)
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
