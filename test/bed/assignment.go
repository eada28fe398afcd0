package bed

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"text/tabwriter"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
)

// Assignment returns the VIPAssignment that is named after an IPv4 address.
func (b *Bed) Assignment(ctx context.Context, address string) (*v1alpha1.VIPAssignment, error) {
	assignment := &v1alpha1.VIPAssignment{}
	return assignment, b.Client.Get(ctx, client.ObjectKey{Name: address}, assignment)
}

// AssignmentTable returns what `kubectl get vipassignments` prints. As for kubectl, the API server makes the table.
func (b *Bed) AssignmentTable(ctx context.Context) (string, error) {
	answer, err := b.Clientset.RESTClient().Get().AbsPath("/apis", v1alpha1.GroupVersion.String(), "vipassignments").
		SetHeader("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io").DoRaw(ctx)
	var table metav1.Table
	if err == nil {
		err = json.Unmarshal(answer, &table)
	}
	if err != nil {
		return "", fmt.Errorf("get the table of VIPAssignments: %w", err)
	}
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	writeLine := func(cell func(column int) string) {
		var cells []string
		for i, column := range table.ColumnDefinitions {
			if wideOnly := column.Priority > 0; !wideOnly {
				cells = append(cells, cell(i))
			}
		}
		_, _ = fmt.Fprintln(columns, strings.Join(cells, "\t"))
	}
	writeLine(func(column int) string { return strings.ToUpper(table.ColumnDefinitions[column].Name) })
	for _, row := range table.Rows {
		writeLine(func(column int) string { return fmt.Sprint(cmp.Or(row.Cells[column], any(""))) })
	}
	err = columns.Flush()
	return text.String(), err
}
