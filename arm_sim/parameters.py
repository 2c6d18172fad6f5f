"""The simulator's parameters."""

from arm_core.ros.parameters import Parameter

PARAMETERS = (
    Parameter("task", "", "The task file, of which only the robot is used."),
    Parameter("start", "", "The first state, as `q1,..,v1,..`; by default the reference's."),
    Parameter("rate", 500.0, "States per simulated second.", (10, 10_000)),
    Parameter("realtime", False, "Step by the clock, instead of waiting for each command."),
    Parameter("mass_scale", 1.0, "A factor on every link's mass and inertia.", (0.1, 10)),
    Parameter("listeners", 1, "Subscribers of `joint_states` to wait for.", (0, 1000)),
    Parameter("guided", 0, "How many demonstrations a simulated hand gives first.", (0, 1000)),
    Parameter("seed", 0, "Seeds that hand.", (0, 2**31 - 1)),
)
