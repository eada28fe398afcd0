//go:build linux

package main

// setupScenarios are networks and settings that people have reported trouble with.
var setupScenarios []scenario
