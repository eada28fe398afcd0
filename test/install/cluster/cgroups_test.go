//go:build linux && cluster

package cluster

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

const cgroupRoot = "/sys/fs/cgroup"

// cgroupParents returns, for each hierarchy, the folder in which a run makes its cgroup.
func cgroupParents() ([]string, error) {
	if _, err := os.Stat(filepath.Join(cgroupRoot, "cgroup.controllers")); err == nil {
		// In version 2 only the root can both hold processes and pass controllers down.
		return []string{cgroupRoot}, nil
	}
	own, err := os.ReadFile("/proc/self/cgroup")
	var parents []string
	for line := range strings.Lines(string(own)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		hierarchy := strings.TrimPrefix(fields[1], "name=")
		if hierarchy == "" {
			hierarchy = "unified"
		}
		// Below our own, so that the caller's limits hold for the cluster too.
		parent := filepath.Join(cgroupRoot, hierarchy, fields[2])
		if _, err := os.Stat(parent); err == nil {
			parents = append(parents, parent)
		}
	}
	return parents, err
}

// addCgroups makes a node's cgroup in every hierarchy, and returns their folders.
func addCgroups(run, node string) ([]string, error) {
	parents, err := cgroupParents()
	var folders []string
	for _, parent := range parents {
		folder := filepath.Join(parent, run, node)
		err = errors.Join(err, addCgroup(filepath.Dir(folder)), addCgroup(folder))
		if parent == cgroupRoot {
			err = errors.Join(err, delegateControllers(filepath.Dir(folder)))
		}
		folders = append(folders, folder)
	}
	return folders, err
}

func addCgroup(folder string) error {
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	// A version 1 cpuset starts empty, and then takes no process.
	for _, name := range []string{"cpuset.cpus", "cpuset.mems"} {
		if value, err := os.ReadFile(filepath.Join(filepath.Dir(folder), name)); err == nil {
			if err := os.WriteFile(filepath.Join(folder, name), value, 0); err != nil {
				return err
			}
		}
	}
	return nil
}

func delegateControllers(folder string) error {
	controllers, err := os.ReadFile(filepath.Join(folder, "cgroup.controllers"))
	for controller := range strings.FieldsSeq(string(controllers)) {
		err = errors.Join(err, os.WriteFile(filepath.Join(folder, "cgroup.subtree_control"), []byte("+"+controller), 0))
	}
	return err
}

// removeCgroups also proves that no process of a node is left: the kernel refuses to remove a cgroup that has one.
func removeCgroups(run string) error {
	parents, err := cgroupParents()
	for _, parent := range parents {
		err = errors.Join(err, bed.Until(context.Background(), 30*time.Second, func() error {
			return removeCgroupTree(filepath.Join(parent, run))
		}))
	}
	return err
}

func removeCgroupTree(root string) error {
	var folders []string
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			folders = append(folders, path)
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) && len(folders) == 0 {
		return nil
	}
	for _, folder := range slices.Backward(folders) {
		err = errors.Join(err, os.Remove(folder))
	}
	return err
}
