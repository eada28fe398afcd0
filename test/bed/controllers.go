package bed

import (
	"context"
	"strings"
)

// startControllers does not wait for them: they catch up on whatever is written in the meantime.
func (b *Bed) startControllers(context.Context) error {
	var controllers []string
	if b.options.EndpointSlices {
		controllers = append(controllers, "endpointslice-controller")
	}
	if b.options.Endpoints {
		controllers = append(controllers, "endpoints-controller")
	}
	if len(controllers) == 0 {
		return nil
	}
	path, err := controlPlaneBinary("kube-controller-manager")
	if err != nil && !b.options.Endpoints {
		// The demo builds only this.
		if alone, err := controlPlaneBinary("endpointslice-controller"); err == nil {
			return b.newControlPlaneProcess("endpointslice-controller", alone, "--kubeconfig="+b.Kubeconfig).Start()
		}
	}
	if err != nil {
		return err
	}
	return b.newControlPlaneProcess("kube-controller-manager", path,
		"--kubeconfig="+b.Kubeconfig,
		"--controllers="+strings.Join(controllers, ","),
		"--leader-elect=false",
		"--secure-port=0",
		"--kube-api-qps=1000",
		"--kube-api-burst=1000",
	).Start()
}
