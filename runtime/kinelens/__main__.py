import sys

from kinelens.cli import main

sys.exit(main())
