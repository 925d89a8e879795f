import { Injectable } from '@nestjs/common';
import { ShutdownService } from 'nestjs-predestroy';

@Injectable()
export class TimelinePrinter {
  constructor(shutdown: ShutdownService) {
    shutdown.events$.subscribe((event) => {
      if (event.type === 'end') console.log(String(event.report));
    });
  }
}
