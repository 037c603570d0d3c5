class BaseEnv:
    def __init__(self, shader_dir="rt"):
        self.shader_dir = shader_dir
