"""The law of Kamalapurkar et al., which learns online."""
