"""MuJoCo arms that differ from their URDFs as real ones do: masses, a payload, rotors, stiction."""

import xml.etree.ElementTree as ET

import mujoco
import numpy as np
from scipy.interpolate import make_interp_spline

import arm_learning as al
from adp_controller.controller import Controller
from arm_core.model.arm import Arm
from arm_learning.tracking import Run

POSES = {
    "two_link": [1.0, 0.3],
    "ur5": [0.0, -1.4, 1.2, -1.4, -1.2, 0.0],
    "panda": [0.0, -0.3, 0.0, -1.8, 0.0, 1.9, 0.8],
}
COST = [
    {"feature": "torque_error", "shared": True, "weight": 1},
    {"feature": "position", "weight": 400},
    {"feature": "velocity", "weight": 20},
]


class RealArm:
    """Each mass is off by up to 10%. Rotors and friction grow with a joint's rated torque.

    Args:
        payload: In kg, on the last link.
        extra: A further load at the same place.
        friction_velocity: Of `torques`. In a simulation the dry friction is MuJoCo's, and sticks.

    Attributes:
        urdf: The true description, but for the `rotors`.
        parameters: The true drives, under the names of `identify`.
    """

    def __init__(self, robot, seed, payload=0.8, extra=0.0, friction_velocity=1e-3):
        self.robot, self.seed, self.friction_velocity = robot, seed, friction_velocity
        nominal, random = Arm.load(robot), np.random.default_rng(seed)
        self.joints, rating = nominal.joints, np.minimum(nominal.torque_limit, 100)
        self.rotors, self.damping, self.friction = (
            share * rating * random.uniform(0.7, 1.3, nominal.dof) for share in (0.006, 0.02, 0.02)
        )
        drives = {
            "rotor_inertia": self.rotors,
            "damping": self.damping,
            "dry_friction": self.friction,
        }
        self.parameters = {
            f"{joint}/{kind}": value
            for kind, values in drives.items()
            for joint, value in zip(self.joints, values, strict=True)
        }
        root = ET.fromstring(nominal.urdf)
        root[:] = [child for child in root if child.tag in ("link", "joint")]
        for link in root.findall("link"):
            link[:] = link.findall("inertial")
            scale = random.uniform(0.9, 1.1)
            for element in (*link.iter("mass"), *link.iter("inertia")):
                element.attrib = {k: repr(scale * float(x)) for k, x in element.attrib.items()}
        for joint in root.findall("joint"):
            joint[:] = [child for child in joint if child.tag not in ("mimic", "dynamics")]
            if (name := joint.get("name")) in self.joints:
                index = self.joints.index(name)
                dynamics = {"damping": self.damping[index], "friction": self.friction[index]}
                ET.SubElement(joint, "dynamics", {k: str(x) for k, x in dynamics.items()})
            else:
                joint.set("type", "fixed")
        if mass := payload + extra:
            last = nominal.link_of(nominal.model.getJointId(self.joints[-1]))
            place = {"two_link": "1 0 0", "ur5": "0.01 0.14 0", "panda": "0.01 0 0.2"}[robot]
            size = 0.002 * mass
            root.extend(
                ET.fromstring(f"""<robot><link name="load"><inertial><mass value="{mass}"/>
                <inertia ixx="{size}" iyy="{size}" izz="{size}" ixy="0" ixz="0" iyz="0"/></inertial>
                </link><joint name="grasp" type="fixed"><parent link="{last}"/><child link="load"/>
                <origin xyz="{place}"/></joint></robot>""")
            )
        self.urdf = ET.tostring(root, encoding="unicode")
        ET.SubElement(ET.SubElement(root, "mujoco"), "compiler", balanceinertia="true")
        self.model = mujoco.MjModel.from_xml_string(ET.tostring(root, encoding="unicode"))
        self.index = np.array([self.model.joint(name).dofadr[0] for name in self.joints])
        self.model.dof_armature[self.index] = self.rotors

    def torques(self, motion):
        """The torque that each row of a motion takes."""
        path, data = (
            make_interp_spline(motion.time, motion.position, k=5),
            mujoco.MjData(self.model),
        )
        q, v, a = (path(motion.time, order) for order in range(3))
        rigid, row = np.empty_like(q), np.empty(len(self.joints))
        for index, state in enumerate(zip(q, v, a, strict=True)):
            data.qpos[self.index], data.qvel[self.index], data.qacc[self.index] = state
            for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_comVel):
                stage(self.model, data)
            mujoco.mj_rne(self.model, data, 1, row)
            rigid[index] = row[self.index]
        dry = self.friction * np.tanh(v / self.friction_velocity)
        return rigid + self.rotors * a + self.damping * v + dry

    def drive(self, controller, duration):
        """Run a controller from its reference's start, with each torque a tick late."""
        model, data, index = self.model, mujoco.MjData(self.model), self.index
        model.opt.timestep = controller.period
        model.opt.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        data.qpos[index] = controller.reference.at(0.0)[0]
        controller.reset(0.0, data.qpos[index], data.qvel[index])
        controller.join(0.0, data.qpos[index], 0.5)
        late, rows = controller.arm.gravity(data.qpos[index]), []
        for time in np.arange(0, duration, controller.period):
            q, v = data.qpos[index], data.qvel[index]
            data.qfrc_applied[index], late = late, controller.tick(time, q, v)
            status = (
                controller.disturbance.copy(),
                controller.demonstration,
                controller.falling_back,
            )
            rows.append((time, q, controller.velocity, late, *status))
            mujoco.mj_step(model, data)
        return Run(*map(np.array, zip(*rows, strict=True)), controller.reference)


def stated_task(real):
    """What a user starts with: the URDF, and rotor inertias that are half too high."""
    n = len(real.joints)
    wave = {
        "offset": POSES[real.robot],
        "amplitude": 0.3,
        "frequency": [1.0, 2.0] * (n // 2) + [1.0] * (n % 2),
    }
    rotors = (1.5 * real.rotors).tolist()
    return al.make_task(
        {
            "robot": real.robot,
            "rotor_inertia": rotors,
            "reference": {"sinusoid": wave},
            "cost": COST,
        }
    )


def identified_task(real, task, folder):
    exciting = al.tracking_task(al.excite(task, POSES[real.robot]), "excitation.csv")
    run = real.drive(Controller(exciting), 20)
    log = al.Motion(run.time, run.position, run.velocity, run.torque)
    return al.load_task(al.save(al.identify(task, [log]), folder) / "task.yaml")


def tracking_error(real, task):
    """RMS over the joints and one period, in rad."""
    run = real.drive(Controller(task, velocity_lag=task.velocity_lag), 4 + 2 * np.pi)
    error = run.position - task.reference.at(run.time)[0]
    return np.sqrt(np.mean(error[run.time > 4] ** 2))
