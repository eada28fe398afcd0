package webhook

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// admitDespite lets a request through that could not be judged. An error is a denial even under failurePolicy Ignore.
func admitDespite(ctx context.Context, err error) (admission.Response, Reason) {
	log.FromContext(ctx).Error(err, "Admitting a request that could not be judged")
	return admission.Allowed(""), undecided
}

func admitOnPanic(judge judge) judge {
	return func(ctx context.Context, request admission.Request) (response admission.Response, reason Reason) {
		defer func() {
			if cause := recover(); cause != nil {
				response, reason = admitDespite(ctx, fmt.Errorf("panic: %v", cause))
			}
		}()
		return judge(ctx, request)
	}
}
