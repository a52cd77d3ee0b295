project('perfbisect', 'c', 'cython', default_options: ['buildtype=release'])

py = import('python').find_installation(pure: false)

install_subdir('bisect/perfbisect', install_dir: py.get_install_dir())
install_subdir('inference/perfbisect_engine', install_dir: py.get_install_dir())

py.extension_module('_gibbs', 'bisect/perfbisect/stats/_gibbs.pyx', subdir: 'perfbisect/stats', install: true)
py.extension_module('_walk', 'bisect/perfbisect/stats/_walk.pyx', subdir: 'perfbisect/stats', install: true)
subdir('inference/perfbisect_engine')
