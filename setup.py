"""Makes pip run the CMake build of the messages and ship its install tree as the wheel's data."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from setuptools import Command, Distribution, setup


class InstallRosTree(Command):
    """Takes the place of `install_data`."""

    user_options = ()

    def initialize_options(self):
        self.install_dir = self.root = self.force = None

    def finalize_options(self):
        self.set_undefined_options("install", ("install_data", "install_dir"))

    def get_outputs(self):
        return []

    def run(self):
        import ament_package

        # Not sys.prefix: pip's build environment is an overlay on it.
        prefix = str(Path(ament_package.__file__).parents[4])
        environment = {**os.environ, "AMENT_PREFIX_PATH": prefix, "CMAKE_PREFIX_PATH": prefix}
        options = {
            "ARM_LEARNING_WHEEL": "ON",
            "BUILD_TESTING": "OFF",
            "CMAKE_INSTALL_PREFIX": Path(self.install_dir).resolve(),
            "Python3_EXECUTABLE": sys.executable,
        }
        definitions = [f"-D{name}={value}" for name, value in options.items()]
        with tempfile.TemporaryDirectory() as build:
            for arguments in (
                [
                    "-S",
                    str(Path(__file__).parent),
                    "-B",
                    build,
                    "-GNinja",
                    "-Wno-dev",
                    *definitions,
                ],
                ["--build", build, "--target", "install"],
            ):
                subprocess.run(["cmake", *arguments], env=environment, check=True)
        # Under its own name, this package would hide the checkout from an editable install.
        (generated,) = Path(self.install_dir).glob("lib*/python*/*-packages/arm_learning")
        generated.rename(generated.with_name("arm_learning_messages"))


class RosDistribution(Distribution):
    """Has compiled code and data, though setuptools builds neither."""

    def has_ext_modules(self):
        return True

    def has_data_files(self):
        return True

    def has_data(self):
        return True


setup(distclass=RosDistribution, cmdclass={"install_data": InstallRosTree})
